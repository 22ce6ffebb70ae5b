package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

const (
	// probeTimeout bounds one lookup or dial of an address on the join list.
	probeTimeout = 3 * time.Second
	// maxProbePause is about the longest that a waiting node goes between two
	// probes of one address.
	maxProbePause = 250 * time.Millisecond
	// listCheckTimeout is how long a member's start waits for its join list to
	// object. Silence is no objection.
	listCheckTimeout = time.Second
	// searchEvery is how often a node looks up the names on its join list, and
	// tries their addresses, while it misses a cluster or a member.
	searchEvery = time.Second
)

// A probeReply is what a node says of itself to a probe.
type probeReply struct {
	// From an empty node.
	Member registry.Member `json:",omitzero"`
	Pledge []ident.Node    `json:",omitempty"` // See record.Pledge.

	// From a member. One that is still starting gives only Incarnations.
	Incarnations map[ident.Node]incarnation `json:",omitempty"`
	Settings     Settings                   `json:",omitzero"`
	Roster       *registry.Roster           `json:",omitempty"`
	Bootstrap    *bootstrap                 `json:",omitempty"` // If the asker is a founding member.
	AllLed       bool                       `json:",omitempty"` // Every group has a keeper that the member reaches.
}

// A probeResult is the outcome of one probe.
type probeResult struct {
	addr  string
	conn  *wire.Conn
	reply probeReply
	err   error
}

// A prober makes short-lived connections that neither end adds to its mesh. They
// serve to find a cluster, or members that have changed their address.
type prober struct {
	self    identity
	options wire.Options
	list    joinList
	members *membership
	life    *lifetime
}

func (p *prober) dial(ctx context.Context, addr string) (*wire.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return wire.Dial(ctx, addr, p.options)
}

func hangUp(conn *wire.Conn) {
	if conn != nil {
		_ = conn.Close()
		conn.Wait()
	}
}

// poll probes one address until ctx ends: eagerly on a new connection, and then
// ever less often.
func (p *prober) poll(ctx context.Context, addr string, results chan<- probeResult) {
	var conn *wire.Conn
	defer func() { hangUp(conn) }()
	eager := retry.Loop{Endless: true, MaxSpan: maxProbePause}
	for loop := eager; loop.Next(ctx, p.life.ctx, nil); {
		r := probeResult{addr: addr}
		if conn == nil {
			if conn, r.err = p.dial(ctx, addr); r.err == nil {
				loop = eager
			}
		}
		if r.err == nil {
			r.conn = conn
			if r.reply, r.err = call[probeReply](ctx, conn, kindProbe, nil); r.err != nil {
				hangUp(conn)
				conn = nil
			}
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case results <- r:
		case <-ctx.Done():
		}
		loop.BackOff(r.err)
	}
}

// permanent returns an error if a failed dial of addr will fail however often
// it is repeated.
func (p *prober) permanent(addr string, err error) error {
	if rejection := p.self.rejection(err); rejection != nil {
		return rejection
	}
	if errors.Is(err, wire.ErrDenied) {
		return fmt.Errorf("%w: joining %s: %w", fault.ErrDenied, addr, err)
	}
	if code := refusalCode(err); code == wire.CodeCluster || code == wire.CodeVersion {
		return fmt.Errorf("%w: joining %s: %w; correct the join list, or use an empty directory to join that cluster", fault.ErrInvalid, addr, err)
	}
	return nil
}

// dialMember returns a connection if a member answers at addr, and each end
// accepts the other. The handshake tells both where the other now is. id is the
// member that answered, or zero for an empty node.
func (p *prober) dialMember(ctx context.Context, addr string) (conn *wire.Conn, id ident.Node, err error) {
	if conn, err = p.dial(ctx, addr); err != nil {
		if rejection := p.self.rejection(err); rejection != nil {
			p.life.fail(rejection)
		}
		return nil, 0, err
	}
	if extra, ok := readExtra(conn.Peer()); ok && isMember(conn.Peer()) {
		id = ident.Node(conn.Peer().Node)
		if err = p.members.admit(id, extra); err == nil {
			return conn, id, nil
		}
	}
	hangUp(conn)
	return nil, id, err
}

// ping is dialMember for the sake of the handshake alone.
func (p *prober) ping(ctx context.Context, addr string) (ident.Node, error) {
	conn, id, err := p.dialMember(ctx, addr)
	hangUp(conn)
	return id, err
}

// checkList fails a member's start if its join list leads only to nodes that
// will never accept it. If any member accepts it, the fault lies with the others.
func (p *prober) checkList(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listCheckTimeout)
	defer cancel()
	var mu sync.Mutex
	var objections []error
	p.list.each(ctx, func(addr string) {
		id, err := p.ping(ctx, addr)
		if err == nil && id != 0 && id != p.self.id {
			cancel()
		}
		mu.Lock()
		defer mu.Unlock()
		objections = append(objections, p.permanent(addr, err))
	})
	if err := p.life.err(); err != nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return errors.Join(objections...)
}

// searchLoop looks on the join list for members that this node does not reach.
func (p *prober) searchLoop(reaches func(ident.Node) bool) {
	var mu sync.Mutex
	lastSeen := map[string]ident.Node{} // By address.
	for sleep(p.life.ctx, searchEvery, nil) {
		if !slices.ContainsFunc(p.members.roster().Members, func(m registry.Member) bool { return !reaches(m.ID) }) {
			continue
		}
		before := lastSeen
		lastSeen = map[string]ident.Node{}
		p.list.each(p.life.ctx, func(addr string) {
			id := before[addr]
			if !reaches(id) {
				id, _ = p.ping(p.life.ctx, addr)
			}
			mu.Lock()
			defer mu.Unlock()
			lastSeen[addr] = id
		})
	}
}
