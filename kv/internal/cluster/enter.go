package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	// An empty node probes eagerly at first, then ever less often. The first
	// pause is for each address on its list, since all of them probe it too.
	firstProbePause, lastProbePause = 4 * time.Millisecond, 250 * time.Millisecond
	// remindEvery is how often a waiting node logs what it waits for.
	remindEvery = 5 * time.Second
)

// A standing is a node's answer to a probe.
type standing struct {
	// From an empty node.
	Member registry.Member `json:",omitzero"`
	Pledge []ident.Node    `json:",omitempty"`

	// From a member.
	Settings Settings               `json:",omitzero"`
	Roster   *registry.Roster       `json:",omitempty"`
	Contacts map[ident.Node]contact `json:",omitempty"`
	Genesis  *genesis               `json:",omitempty"` // If it names the asker.
	AllLed   bool                   `json:",omitempty"` // Every group has a keeper that it reaches.
}

// A sighting is the outcome of one probe.
type sighting struct {
	addr     string
	conn     *wire.Conn
	standing standing
	err      error
}

// enter makes an empty node or a visitor part of a cluster.
func (c *Cluster) enter(ctx context.Context) error {
	if len(c.opts.Join) == 0 {
		return c.foundAlone(ctx)
	}
	var probers sync.WaitGroup
	defer probers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sightings, lookups := make(chan sighting), make(chan resolved)
	for _, entry := range c.opts.Join {
		probers.Go(func() { c.resolveLoop(ctx, entry, lookups) })
	}
	remind := time.NewTicker(remindEvery)
	defer remind.Stop()
	r := newCandidates(c.self, c.opts.Join, c.opts.Expect)
	probing := map[string]context.CancelFunc{} // By address.
	for {
		var entered bool
		var err error
		select {
		case <-ctx.Done():
			return fault.Unavailable(fmt.Errorf("waiting to join a cluster: %s: %w", r.awaited(), context.Cause(ctx)))
		case <-remind.C:
			c.log.Warn("waiting to join a cluster", "for", r.awaited())
		case lookup := <-lookups:
			r.setAddrs(lookup)
			for addr, stop := range probing {
				if !r.lists(addr) {
					stop()
					delete(probing, addr)
				}
			}
			for _, addr := range lookup.addrs {
				if probing[addr] == nil {
					ctx, stop := context.WithCancel(ctx)
					probing[addr] = stop
					probers.Go(func() { c.probeLoop(ctx, addr, sightings) })
				}
			}
			entered, err = c.maybeFound(ctx, r)
		case s := <-sightings:
			if r.lists(s.addr) {
				entered, err = c.consider(ctx, r, s)
			}
		}
		if entered || err != nil {
			return err
		}
	}
}

// resolveLoop reports the addresses of one entry of the join list until ctx ends.
func (c *Cluster) resolveLoop(ctx context.Context, entry string, lookups chan<- resolved) {
	for {
		select {
		case lookups <- c.joinList().resolve(ctx, entry):
		case <-ctx.Done():
		}
		if !isName(entry) || !pause(ctx, searchEvery, nil) {
			return
		}
	}
}

func (c *Cluster) joinList() joinList { return joinList{c.opts.Join, c.opts.LookupHost} }

// consider acts on one sighting, and reports whether the node is now in.
func (c *Cluster) consider(ctx context.Context, r *candidates, s sighting) (bool, error) {
	if err := c.hopeless(s.addr, s.err); err != nil {
		return false, err
	}
	news := r.note(s.addr, s.standing, s.err)
	if s.err != nil || !news {
		return false, nil
	}
	if s.standing.Roster == nil {
		return c.maybeFound(ctx, r)
	}
	err := c.join(ctx, s.conn, s.standing)
	if errors.Is(err, fault.ErrUnavailable) {
		r.note(s.addr, s.standing, err)
		return false, nil
	}
	return err == nil, err
}

// maybeFound pledges once the whole list is known to be empty, and founds the
// cluster if this node is the founder and all the others have pledged alike. A
// node that lost its disk never gets this far: the rest of its list is not empty.
func (c *Cluster) maybeFound(ctx context.Context, r *candidates) (bool, error) {
	members, _ := r.founders()
	if members == nil {
		return false, nil
	}
	if len(members) == 1 {
		return true, c.foundAlone(ctx)
	}
	// Every node checks the names, so that all of them report a clash.
	if _, err := firstRoster(members, c.opts.Floor); err != nil {
		pause(ctx, 2*lastProbePause, nil) // Let the others see it too.
		return false, err
	}
	pledge := idsOf(members)
	if err := c.pledge(pledge); err != nil {
		return false, err
	}
	if pledge[0] != c.self || !r.unanimous(pledge) {
		return false, nil
	}
	return true, c.foundWith(members)
}

// pledge syncs the pledge, and only then shows it to probes.
func (c *Cluster) pledge(nodes []ident.Node) error {
	c.mu.Lock()
	r := c.rec
	c.mu.Unlock()
	if slices.Equal(r.Pledge, nodes) {
		return nil
	}
	r.Pledge = nodes
	if err := r.write(c.store); err != nil {
		return err
	}
	c.mu.Lock()
	c.rec.Pledge = nodes
	c.mu.Unlock()
	return c.point("cluster/pledged")
}

func (c *Cluster) foundAlone(ctx context.Context) error {
	if c.opts.Listener != nil && !pause(ctx, loneWait, nil) {
		return fault.Unavailable(fmt.Errorf("waiting %v before founding a cluster: %w", loneWait, context.Cause(ctx)))
	}
	c.mu.Lock()
	claimed := c.claimed
	c.mu.Unlock()
	if claimed != "" {
		return fmt.Errorf("%w: %s is empty, but the member at %s expects a node of its cluster at this address; start with --join %s to rejoin, or listen elsewhere to found a new cluster",
			fault.ErrInvalid, c.opts.Dir, claimed, claimed)
	}
	return c.foundWith([]registry.Member{c.describe()})
}

func (c *Cluster) foundWith(members []registry.Member) error {
	g, err := newGenesis(members, c.opts.Floor, c.opts.Nests, c.opts.Lease)
	if err != nil {
		return err
	}
	return c.found(g)
}

// found installs this node's part of a new cluster.
func (c *Cluster) found(g *genesis) error {
	stage := func(n ident.Nest) (*store.Staging, error) {
		table, err := c.store.Stage(n)
		if err == nil && c.opts.StageNest != nil {
			err = c.opts.StageNest(table, g.Founded)
		}
		return table, err
	}
	if err := g.install(c.store, c.self, stage); err != nil {
		return err
	}
	if err := c.point("cluster/installed"); err != nil {
		return err
	}
	return c.settle(standing{Settings: g.Settings, Roster: g.Roster, Genesis: g})
}

// join enters the cluster of the member that gave s.
func (c *Cluster) join(ctx context.Context, conn *wire.Conn, s standing) (err error) {
	if s.Settings.Cluster == 0 || s.Settings.Nests < 1 || s.Settings.Nests > ident.MaxNests {
		return fmt.Errorf("%w: a member sent malformed settings", fault.ErrInvalid)
	}
	if c.opts.Visitor {
		return c.settle(s)
	}
	if s.Genesis != nil {
		return c.found(s.Genesis)
	}
	if !s.Roster.Has(c.self) {
		ctx, cancel := context.WithTimeout(ctx, 2*commandTimeout)
		defer cancel()
		if s.Roster, err = sendCommand(ctx, conn, registry.Command{Op: registry.OpJoin, Member: c.describe()}); err != nil {
			return err
		}
	}
	if err := c.point("cluster/admitted"); err != nil {
		return err
	}
	if err := dropTables(c.store); err != nil {
		return err
	}
	return c.settle(s)
}

// settle records the cluster that this node now belongs to.
func (c *Cluster) settle(s standing) error {
	c.mu.Lock()
	c.rec.Settings, c.rec.Genesis = s.Settings, s.Genesis
	c.adoptLocked(s.Roster)
	for id, k := range s.Contacts {
		c.noteContactLocked(id, k)
	}
	c.mu.Unlock()
	if c.opts.Visitor {
		return nil
	}
	return c.save()
}

// standing answers a probe from asker.
func (c *Cluster) standing(asker ident.Node) standing {
	allLed := c.running.Load() && !slices.ContainsFunc(c.latestReports(), func(r report) bool { return !c.reaches(r.keeper()) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.running.Load() {
		return standing{Member: c.describe(), Pledge: c.rec.Pledge, Contacts: c.contactsLocked()}
	}
	s := standing{Settings: c.settings, Roster: c.roster.Load(), Contacts: c.contactsLocked(), AllLed: allLed}
	if g := c.rec.Genesis; g != nil && g.Roster.Has(asker) {
		s.Genesis = g
	}
	return s
}

// contactsLocked returns a copy of the contacts, with this node's own.
func (c *Cluster) contactsLocked() map[ident.Node]contact {
	contacts := map[ident.Node]contact{}
	maps.Copy(contacts, c.rec.Contacts)
	if len(c.nonces) > 0 {
		contacts[c.self] = contact{Boot: c.boot, Nonce: c.nonces[0], Addr: c.opts.Advertise}
	}
	return contacts
}
