package front

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// A Reserver is the part of a Service that lets transactions take turns.
type Reserver interface {
	// Reserve waits for a transaction's turn at the keys of ops, and reserves them for a while;
	// fault.ErrConflict means ask again. Each result names the nest that was asked. That of a
	// Fetch has the cell, if its status is OK or Absent.
	Reserve(ctx context.Context, turn cell.Turn, ops []cell.Op) ([]cell.Result, error)
	// Release ends a turn, or the wait for it. It never waits.
	Release(id cell.TurnID, nests []ident.Nest)
}

// A Reservation is a transaction's turn at its keys. The zero value is none.
type Reservation struct {
	ID cell.TurnID
	// Results has what Reserve returned.
	Results []cell.Result

	service Reserver
}

// AwaitTurn reserves the keys of ops for a transaction that began at start. It asks again
// for as long as a keeper tells it to.
func AwaitTurn(ctx context.Context, s Reserver, start time.Time, ops []cell.Op) (Reservation, error) {
	for {
		turn := cell.NewTurn(start)
		results, err := s.Reserve(ctx, turn, ops)
		if err == nil {
			return Reservation{turn.ID, results, s}, nil
		}
		if !errors.Is(err, fault.ErrConflict) {
			return Reservation{}, err
		}
	}
}

// Release ends the reservation, if there is one.
func (r *Reservation) Release() {
	if r.ID == 0 {
		return
	}
	nests := make([]ident.Nest, len(r.Results))
	for i := range r.Results {
		nests[i] = r.Results[i].Nest
	}
	slices.Sort(nests)
	r.service.Release(r.ID, slices.Compact(nests))
	*r = Reservation{}
}

// Reserve implements Service.
func (c *Client) Reserve(ctx context.Context, turn cell.Turn, ops []cell.Op) ([]cell.Result, error) {
	return c.wait(ctx, verbReserve, turn, ops)
}

// wait makes a call that waits for a turn, and gives up its place if ctx ends first.
func (c *Client) wait(ctx context.Context, v verb, turn cell.Turn, ops []cell.Op) ([]cell.Result, error) {
	p, err := c.call(ctx, &request{verb: v, ops: ops, turn: turn, began: time.Now().Add(-turn.Age)})
	if err != nil && ctx.Err() != nil {
		c.Release(turn.ID, nil)
	}
	return p.results, err
}

// Release implements Service. If there is no connection, the reservation lapses.
func (c *Client) Release(id cell.TurnID, nests []ident.Nest) {
	if conn := c.usable(); conn != nil {
		var w codec.Writer
		w.Uint(uint64(id))
		codec.WriteList(&w, nests, func(n *ident.Nest, w *codec.Writer) { w.Uint(uint64(*n)) })
		_ = conn.Send(kindRelease, w.B)
		conn.release()
	}
}

// release serves a message of kindRelease.
func (s *Server) release(c *wire.Conn, body []byte) {
	r := codec.Reader{B: body}
	id := cell.TurnID(r.Uint())
	nests := codec.ReadList(&r, func(n *ident.Nest, r *codec.Reader) { *n = ident.Nest(min(r.Uint(), ident.MaxNests)) })
	if r.Done() != nil || len(nests) > ident.MaxNests || slices.Contains(nests, ident.MaxNests) {
		_ = c.Close()
		return
	}
	s.node.Release(id, nests)
}
