package replica

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestWriteNeedsItsLeadersSyncAndOneMore(t *testing.T) {
	t.Parallel()
	for _, leaderFirst := range []bool{true, false} {
		_, leader, a, b := newCrank(t)
		done := leader.write("k=v")
		a.hear()
		b.hear()
		order := []*cranked{a, b, leader}
		if leaderFirst {
			order = []*cranked{leader, a}
		}
		for _, n := range order {
			if len(done) > 0 {
				t.Fatalf("the write ended before node %d had synced", n.id)
			}
			n.sync()
			leader.hear()
		}
		if len(done) == 0 || !<-done {
			t.Fatal("the write has not succeeded")
		}
	}
}

func TestBusyLeaderThatHearsNobodyStepsDown(t *testing.T) {
	t.Parallel()
	k, leader, _, _ := newCrank(t)
	for i := range 2 * electionTicks {
		leader.write(fmt.Sprint(i, "=v"))
		k.tick(leader)
	}
	if leader.leads(0) {
		t.Fatal("it still leads")
	}
}

func TestSilentFollowerIsSentABoundedAmount(t *testing.T) {
	t.Parallel()
	k, leader, a, b := newCrank(t)
	for i := range 80 {
		done := leader.write(fmt.Sprint("k=", i, strings.Repeat("v", 100<<10)))
		if k.settle(leader, a); len(done) == 0 {
			t.Fatalf("write %d is not applied", i)
		}
	}
	sent := 0
	for _, l := range k.take(b) {
		sent += len(l.body)
	}
	if sent > maxFlowBytes+maxAppendBytes {
		t.Fatalf("%d bytes were sent", sent)
	}
	for range 3 {
		k.tick(k.nodes...)
	}
	if b.r.apply.applied != leader.r.apply.applied {
		t.Fatalf("the follower is at entry %d of %d", b.r.apply.applied, leader.r.apply.applied)
	}
}

func TestStalledFollowerTakesNoEntries(t *testing.T) {
	t.Parallel()
	k, leader, a, _ := newCrank(t)
	leader.write("first=v")
	a.hear()
	k.settle(leader)
	last := a.r.log.last()
	a.h.driver.stall.log = maxSyncTicks
	leader.write("second=v")
	if a.hear(); a.r.log.last() != last {
		t.Fatal("it took one")
	}
}

// Each turn checks what is acknowledged, committed and applied against the disks.
func TestGroupsKeepRaftsRulesInAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	var terms uint64
	for seed := range uint64(12) {
		k, _, _, _ := newCrank(t)
		k.shuffle(rand.New(rand.NewPCG(seed, 6)))
		for range 10 * electionTicks {
			k.tick(k.nodes...)
		}
		for _, n := range k.nodes {
			if last := k.nodes[0].r.log.last(); n.r.apply.applied != last {
				t.Fatalf("with seed %d, node %d ends at entry %d of %d", seed, n.id, n.r.apply.applied, last)
			}
		}
		terms += k.nodes[0].r.log.term - foundingTerm
	}
	if terms < 24 {
		t.Errorf("there were only %d terms", terms)
	}
}

// shuffle goes through spells of calm, of a bad network, of slow appliers, and of one node being cut off.
func (k *crank) shuffle(random *rand.Rand) {
	const spells, steps = 40, 400
	for spell := range spells {
		lossy, cutOff := random.IntN(3) == 0, random.IntN(8)
		k.nodes[random.IntN(len(k.nodes))].slowApplier = random.IntN(2) == 0
		for step := range steps {
			n := k.nodes[random.IntN(len(k.nodes))]
			switch dice := random.IntN(100); {
			case dice < 20:
				n.write(fmt.Sprint(spell, "/", step, "=", strings.Repeat("v", 1<<random.IntN(14))))
			case dice < 23:
				n.applyJob()
			case dice < 50:
				n.sync()
			case dice < 53, dice < 68 && cutOff < len(k.nodes):
				n.turn(true)
			case len(k.post) > 0:
				k.carry(random, lossy, cutOff)
			}
		}
	}
	for _, n := range k.nodes {
		n.slowApplier = false
	}
}

// carry delivers one letter, or if lossy may lose it, repeat it or let it overtake.
func (k *crank) carry(random *rand.Rand, lossy bool, cutOff int) {
	i, dice := 0, -1
	if lossy {
		i, dice = random.IntN(min(len(k.post), 3)), random.IntN(10)
	}
	l := k.post[i]
	if dice != 0 {
		k.post = slices.Delete(k.post, i, i+1)
	}
	if dice != 1 && int(l.from.id)-1 != cutOff && int(l.to.id)-1 != cutOff {
		l.deliver()
	}
}
