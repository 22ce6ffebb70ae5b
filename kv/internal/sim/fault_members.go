package sim

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func init() {
	register(memberFaults, "join", (*lane).join)
	register(memberFaults, "drain", (*lane).drain)
	register(memberFaults, "replace", (*lane).replace)
	register(memberFaults, "wipe", (*lane).wipe)
	register(memberFaults, "floor", (*lane).changeFloor)
}

// maxMembers bounds the cost of a schedule. It counts those that have left.
const maxMembers = 6

func (l *lane) join(context.Context) error {
	if l.Len() >= maxMembers {
		return nil
	}
	i, err := l.Reserve()
	if err != nil {
		return err
	}
	l.journal.Tell("adding %s", l.Name(i))
	m := l.members.add(i, true)
	defer l.members.release(m)
	l.members.start(m)
	time.Sleep(time.Millisecond) // By then it has a disk for other faults to harm.
	return nil
}

// order repeats an order through any member until one accepts it.
func (l *lane) order(ctx context.Context, give func(context.Context, *kv.DB) error) error {
	return workload.Eventually(ctx, "order", func(ctx context.Context) error {
		open := l.members.endpoints()
		if len(open) == 0 {
			return errors.New("no member is open")
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return give(ctx, workload.Pick(l.Dice, open).DB)
	})
}

// claimLeaver picks a member to remove, if enough stay for any floor. The clients
// know only the founders' addresses, so the first founder stays.
func (l *lane) claimLeaver() *member {
	staying := l.members.staying()
	if len(staying) <= highestFloor {
		return nil
	}
	victims := l.members.claim(1, l.Dice, func(m *member) bool {
		return slices.Contains(staying[1:], m.index) && l.DB(m.index) != nil // So it has joined.
	})
	if len(victims) == 0 {
		return nil
	}
	l.members.markLeaving(victims[0])
	return victims[0]
}

// remove has the cluster remove m.
func (l *lane) remove(ctx context.Context, m *member) error {
	return l.order(ctx, func(ctx context.Context, db *kv.DB) error {
		err := db.RemoveNode(ctx, l.Name(m.index))
		if errors.Is(err, kv.ErrInvalid) && strings.Contains(err.Error(), "no member is named") {
			return nil // An earlier try got through, and its answer was lost.
		}
		return err
	})
}

// drain removes a running member. Other faults may hit it meanwhile.
func (l *lane) drain(ctx context.Context) error {
	m := l.claimLeaver()
	if m == nil {
		return l.join(ctx)
	}
	l.journal.Tell("draining %s", l.Name(m.index))
	l.members.release(m)
	return l.remove(ctx, m)
}

// replace destroys a member for good, removes it, and adds another.
func (l *lane) replace(ctx context.Context) error {
	if !l.mayLoseDisk || l.Len() > l.shape.Nodes {
		return nil
	}
	m := l.claimLeaver() // It is never released, so nobody starts it again.
	if m == nil {
		return l.join(ctx)
	}
	l.mayLoseDisk, l.lostDisk = false, true
	l.journal.Tell("destroying %s", l.Name(m.index))
	l.members.crash(m)
	return errors.Join(l.join(ctx), l.remove(ctx, m))
}

// wipe has a member lose its directory, and join again under its old name.
func (l *lane) wipe(context.Context) error {
	if !l.mayLoseDisk {
		return nil
	}
	staying := l.members.staying()
	for _, m := range l.members.claim(1, l.Dice, func(m *member) bool { return slices.Contains(staying, m.index) }) {
		defer l.members.release(m)
		l.mayLoseDisk, l.lostDisk = false, true
		l.journal.Tell("wiping %s", l.Name(m.index))
		l.members.crash(m)
		if err := os.RemoveAll(l.Dir(m.index)); err != nil {
			return err
		}
		l.members.start(m)
	}
	return nil
}

// highestFloor is that of a new cluster, and leaves a spare among four members.
const highestFloor = 3

// changeFloor lowers the floor, or raises it for a while.
func (l *lane) changeFloor(ctx context.Context) error {
	set := func(floor int) error {
		l.journal.Tell("setting the floor to %d", floor)
		return l.order(ctx, func(ctx context.Context, db *kv.DB) error { return db.SetFloor(ctx, floor) })
	}
	floor := 1 + l.IntN(len(l.members.staying()))
	if l.lostDisk {
		floor = max(floor, 3)
	}
	l.mayLoseDisk = l.mayLoseDisk && floor >= 3
	if err := set(floor); err != nil || floor <= highestFloor {
		return err
	}
	time.Sleep(l.lasting())
	return set(highestFloor)
}
