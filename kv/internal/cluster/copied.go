package cluster

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// A member can tell that its directory was copied, but not whether the original
// ran on afterwards. If it did, the copy lacks acknowledged writes, and its vote
// could elect a keeper that lacks them too. So a copy starts no Raft group until
//
//   - every group has a keeper that was elected without the copy, or
//   - every other member has accepted the copy's handshake, which they refuse if
//     they remember a later start, and they have had time to elect keepers.

// electionTime covers an election, and a second one after a split vote.
const electionTime = 4 * time.Second

func logCreatedAt(dir string) int64 { return createdAt(filepath.Join(dir, logFolder)) }

// isCopyIn reports whether dir is not the directory in which r was written.
func (r *record) isCopyIn(dir string) bool {
	created := logCreatedAt(dir)
	return r.LogCreated != 0 && created != 0 && created != r.LogCreated
}

// markOriginal records the directory as the one in which this member runs.
func (m *membership) markOriginal() error {
	created := logCreatedAt(m.self.dir)
	if rec := m.record(); rec.LogCreated == created && !rec.Unvetted {
		return nil
	}
	return m.save(func(r *record) { r.LogCreated, r.Unvetted = created, false })
}

// vetCopy returns nil when a copied directory may take part in its cluster.
func (p *prober) vetCopy(ctx context.Context) error {
	accepted := map[ident.Node]bool{p.self.id: true}
	lastMissing, reminded := time.Now(), time.Now()
	loop := retry.Loop{Endless: true, MaxSpan: 2 * maxProbePause}
	for loop.Next(ctx, p.life.ctx, nil) {
		allLed := p.askMembers(ctx, accepted)
		var missing []string
		for _, m := range p.members.roster().Members {
			if !accepted[m.ID] {
				missing, lastMissing = append(missing, m.Name), time.Now()
			}
		}
		if err := p.life.err(); err != nil || allLed || time.Since(lastMissing) > electionTime {
			return err
		}
		awaited := "the others to elect keepers"
		if len(missing) > 0 {
			awaited = strings.Join(missing, ", ") + " to confirm that it is not an old one; if they are lost for good, run `kv recover --force` on the members that are left"
		}
		if time.Since(reminded) > remindEvery {
			reminded = time.Now()
			p.life.log.Warn("this directory is a copy, and may lack writes", "waiting for", awaited)
		}
		loop.BackOff(fmt.Errorf("%s is a copy, and waits for %s", p.self.dir, awaited))
	}
	return loop.Err()
}

// askMembers probes every address at which a member may be, and adds those that
// accept this node to accepted. It reports whether every group has a keeper.
func (p *prober) askMembers(ctx context.Context, accepted map[ident.Node]bool) (allLed bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	list := p.list
	list.entries = slices.AppendSeq(slices.Clone(list.entries), maps.Values(p.members.otherAddrs()))
	list.entries = slices.Compact(slices.Sorted(slices.Values(list.entries)))
	var mu sync.Mutex
	list.each(ctx, func(addr string) {
		conn, id, _ := p.dialMember(ctx, addr)
		if conn == nil {
			return
		}
		defer hangUp(conn)
		reply, err := call[probeReply](ctx, conn, kindProbe, nil)
		if err != nil {
			return
		}
		p.members.adopt(reply.Roster)
		p.members.learn(reply.Incarnations)
		mu.Lock()
		defer mu.Unlock()
		accepted[id] = true
		if reply.AllLed {
			allLed = true
			cancel()
		}
	})
	return allLed
}
