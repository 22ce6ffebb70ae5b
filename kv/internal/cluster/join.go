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
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/wire"
)

const (
	// loneWait is how long an empty node with a port listens for a cluster
	// that remembers its address. Members redial at least twice in that time.
	loneWait = time.Second
	// remindEvery is how often a waiting node logs what it waits for.
	remindEvery = 5 * time.Second
)

// A joiner makes an empty node or a visitor part of a cluster, by joining one
// or by founding one. It runs once, within Start.
type joiner struct {
	opts    Options
	self    identity
	store   *store.Store
	members *membership
	prober  *prober
	life    *lifetime
	// dialledBy returns the address of a member that has dialled this node, or nil.
	dialledBy func() *string
}

// run probes every address on the join list until the node is in a cluster.
func (j *joiner) run(ctx context.Context) error {
	if len(j.opts.Join) == 0 {
		return j.foundAlone(ctx)
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, lookups := make(chan probeResult), make(chan resolved)
	for _, entry := range j.opts.Join {
		workers.Go(func() { j.prober.list.watch(ctx, entry, lookups) })
	}
	found := newCandidates(j.self.id, j.opts.Join, j.opts.Expect)
	polling := map[string]context.CancelFunc{} // By address.
	pollListed := func(addrs []string) {
		for addr, stop := range polling {
			if !found.lists(addr) {
				stop()
				delete(polling, addr)
			}
		}
		for _, addr := range addrs {
			if polling[addr] == nil {
				ctx, stop := context.WithCancel(ctx)
				polling[addr] = stop
				workers.Go(func() { j.prober.poll(ctx, addr, results) })
			}
		}
	}
	remind := time.NewTicker(remindEvery)
	defer remind.Stop()
	for {
		var done bool
		var err error
		select {
		case <-ctx.Done():
			return fault.Unavailable(fmt.Errorf("waiting to join a cluster: %s: %w", found.awaited(), context.Cause(ctx)))
		case <-remind.C:
			j.life.log.Warn("waiting to join a cluster", "for", found.awaited())
		case lookup := <-lookups:
			found.setAddrs(lookup)
			pollListed(lookup.addrs)
			done, err = j.maybeFound(ctx, found)
		case r := <-results:
			if found.lists(r.addr) {
				done, err = j.handle(ctx, found, r)
			}
		}
		if done || err != nil {
			return err
		}
	}
}

// handle acts on one probe, and reports whether the node is now in a cluster.
func (j *joiner) handle(ctx context.Context, found *candidates, r probeResult) (bool, error) {
	if err := j.prober.permanent(r.addr, r.err); err != nil {
		return false, err
	}
	changed := found.note(r.addr, r.reply, r.err)
	if r.err != nil || !changed {
		return false, nil
	}
	if r.reply.Roster == nil {
		return j.maybeFound(ctx, found)
	}
	err := j.join(ctx, r.conn, r.reply)
	if errors.Is(err, fault.ErrUnavailable) {
		found.note(r.addr, r.reply, err)
		return false, nil
	}
	return err == nil, err
}

// maybeFound syncs a pledge once the whole list is known to be empty. The first
// node of the pledge founds the cluster when all the others have pledged alike.
// A node that lost its disk never gets this far: the rest of its list is not empty.
func (j *joiner) maybeFound(ctx context.Context, found *candidates) (bool, error) {
	founders, _ := found.founders()
	if founders == nil {
		return false, nil
	}
	if len(founders) == 1 {
		return true, j.foundAlone(ctx)
	}
	// Every node checks the names and addresses, so that all of them report a clash.
	if _, err := firstRoster(founders, j.opts.Floor); err != nil {
		sleep(ctx, 3*maxProbePause, nil) // Go on answering until the others have seen it too.
		return false, err
	}
	pledge := idsOf(founders)
	if !slices.Equal(j.members.record().Pledge, pledge) {
		if err := j.members.save(func(r *record) { r.Pledge = pledge }); err != nil {
			return false, err
		}
		if err := j.life.crashPoint("cluster/pledged"); err != nil {
			return false, err
		}
	}
	if pledge[0] != j.self.id || !found.unanimous(pledge) {
		return false, nil
	}
	return true, j.found(founders)
}

func (j *joiner) foundAlone(ctx context.Context) error {
	if j.opts.Listener != nil && !sleep(ctx, loneWait, nil) {
		return fault.Unavailable(fmt.Errorf("waiting %v before founding a cluster: %w", loneWait, context.Cause(ctx)))
	}
	if addr := j.dialledBy(); addr != nil {
		return fmt.Errorf("%w: %s is empty, but the member at %s expects a node of its cluster at this address; start with --join %s to rejoin, or listen elsewhere to found a new cluster",
			fault.ErrInvalid, j.self.dir, *addr, *addr)
	}
	return j.found([]registry.Member{j.members.ownEntry()})
}

func (j *joiner) found(founders []registry.Member) error {
	b, err := newBootstrap(founders, j.opts.Floor, j.opts.Nests, j.opts.Lease)
	if err != nil {
		return err
	}
	return j.install(b)
}

// install makes this node's replicas of a new cluster.
func (j *joiner) install(b *bootstrap) error {
	err := b.install(j.store, j.self.id, func(n ident.Nest) (*store.Staging, error) {
		table, err := j.store.Stage(n)
		if err == nil {
			err = j.opts.StageNest(table, b.Founded)
		}
		return table, err
	})
	if err != nil {
		return err
	}
	if err := j.life.crashPoint("cluster/installed"); err != nil {
		return err
	}
	return j.saveCluster(probeReply{Settings: b.Settings, Roster: b.Roster, Bootstrap: b})
}

// join enters the cluster of the member that gave reply.
func (j *joiner) join(ctx context.Context, conn *wire.Conn, reply probeReply) (err error) {
	if s := reply.Settings; s.Cluster == 0 || s.Nests < 1 || s.Nests > ident.MaxNests {
		return fmt.Errorf("%w: a member sent malformed settings", fault.ErrInvalid)
	}
	if j.self.visitor {
		return j.saveCluster(reply)
	}
	if reply.Bootstrap != nil {
		return j.install(reply.Bootstrap)
	}
	if !reply.Roster.Has(j.self.id) {
		ctx, cancel := context.WithTimeout(ctx, 2*commandTimeout)
		defer cancel()
		if reply.Roster, err = sendCommand(ctx, conn, registry.Command{Op: registry.OpJoin, Member: j.members.ownEntry()}); err != nil {
			return err
		}
	}
	if err := j.life.crashPoint("cluster/admitted"); err != nil {
		return err
	}
	if err := dropTables(j.store); err != nil {
		return err
	}
	return j.saveCluster(reply)
}

// saveCluster records the cluster that this node now belongs to.
func (j *joiner) saveCluster(reply probeReply) error {
	j.members.adopt(reply.Roster)
	for id, k := range reply.Incarnations {
		j.members.remember(id, k)
	}
	return j.members.save(func(r *record) { r.Settings, r.Bootstrap = reply.Settings, reply.Bootstrap })
}
