package front

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// pollInterval is how often a member is asked which homes it keeps, and how long it has
// to answer.
const pollInterval = 500 * time.Millisecond

// directConns lead straight to the keepers among a client's addresses. Any node can
// serve any call, so a wrong route costs a hop and nothing more.
type directConns struct {
	members []*directConn
	pollers sync.WaitGroup
}

// A directConn is the connection to one member, and what that member keeps.
type directConn struct {
	connector
	report atomic.Pointer[keeperReport] // Nil unless the member answered the last poll.
}

// A keeperReport is a member's answer to a poll.
type keeperReport struct {
	keeps keptShare
	// silent is closed when the member misses a poll, and ends the calls that wait for it.
	silent chan struct{}
}

// open starts polling each of main's addresses, until main's life ends.
func (d *directConns) open(main *connector) {
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(main.addrs))) {
		member := new(directConn)
		member.init(main.life, []string{addr}, main.options)
		d.members = append(d.members, member)
		d.pollers.Go(member.keepPolling)
	}
}

func (d *directConns) close() {
	d.pollers.Wait()
	for _, member := range d.members {
		member.close()
	}
}

// find returns a connection to the member that keeps the home of q's one key, or nil.
// The caller releases it.
func (d *directConns) find(q *request) (*countedConn, *keeperReport) {
	var key string
	switch {
	case q.verb == verbRead && len(q.keys) == 1:
		key = q.keys[0]
	case q.smallWrite():
		key = q.ops[0].Key
	default:
		return nil, nil
	}
	hash := ident.Hash(key)
	for _, member := range d.members {
		if report := member.report.Load(); report != nil && ident.Share(report.keeps).Contains(hash) {
			if conn := member.usable(); conn != nil {
				return conn, report
			}
		}
	}
	return nil, nil
}

func (member *directConn) keepPolling() {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for silent, failing := make(chan struct{}), false; ; {
		keeps, err := member.poll()
		if err == nil {
			member.report.Store(&keeperReport{keeps, silent})
		} else if !failing && member.life.Err() == nil {
			member.report.Store(nil)
			close(silent)
			silent = make(chan struct{})
			member.options.Logger.Warn("calls do not go straight to a node", "addr", member.addrs[0], "err", err)
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-member.life.Done():
			return
		}
	}
}

// poll asks the member which homes it keeps.
func (member *directConn) poll() (keptShare, error) {
	conn, err := member.acquire(member.life)
	if err != nil {
		return nil, err
	}
	defer conn.release()
	ctx, cancel := context.WithTimeout(member.life, pollInterval)
	defer cancel()
	body, err := conn.Call(ctx, kindKeeps, nil)
	if err != nil {
		return nil, err
	}
	var keeps keptShare
	r := codec.Reader{B: body}
	keeps.read(&r)
	return keeps, r.Done()
}

// A keptShare is the hashes whose homes one member keeps.
type keptShare ident.Share

func (s *keptShare) write(w *codec.Writer) {
	codec.WriteList(w, *s, func(i *ident.Interval, w *codec.Writer) {
		w.Uint(i.Start)
		w.Uint(i.End)
	})
}

func (s *keptShare) read(r *codec.Reader) {
	*s = codec.ReadList(r, func(i *ident.Interval, r *codec.Reader) { *i = ident.Interval{Start: r.Uint(), End: r.Uint()} })
}
