package sim

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func init() {
	register(machineFaults, "crash at a point", func(l *lane, _ context.Context) error { return l.crashAtPoint(false) })
	register(machineFaults, "blackout at a point", func(l *lane, _ context.Context) error { return l.crashAtPoint(true) })
}

// A trap cuts the power at one of the named steps that nodes pass. The more often
// a step has been passed, the less likely each pass is to spring the trap, so rare
// steps get their turn, and a new step needs no entry in any list.
type trap struct {
	mu     sync.Mutex
	dice   workload.Dice
	passes map[string]int
	// only, if set, is the one step that springs the trap, at its next pass.
	only string
	// spring, if set, reports whether it has cut the power of the node.
	spring func(node int, step string) bool
}

func newTrap(seed uint64) *trap {
	return &trap{dice: workload.NewDice(seed, trapStream), passes: map[string]int{}}
}

func (t *trap) pass(node int, step string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.passes[step]++
	if t.spring == nil {
		return nil
	}
	if (step == t.only || t.only == "" && t.dice.IntN(2*t.passes[step]) == 0) && t.spring(node, step) {
		t.spring, t.only = nil, ""
		return story.ErrPowerCut
	}
	return nil
}

func (t *trap) set(spring func(node int, step string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spring = spring
}

// crashAtPoint waits a while for a node to spring the trap, which cuts the power
// of that node or of all.
func (l *lane) crashAtPoint(all bool) error {
	sprung := make(chan []*member, 1)
	order := workload.NewDice(l.Uint64(), 0)
	l.trap.set(func(node int, step string) bool {
		victims := l.members.claim(1, order, func(m *member) bool { return m.index == node })
		if len(victims) == 0 {
			return false
		}
		if all {
			victims = append(victims, l.members.claim(math.MaxInt, order, func(*member) bool { return true })...)
		}
		for _, m := range victims {
			l.CutPower(m.index)
		}
		l.journal.Tell("%s has reached %s", l.Name(node), step)
		sprung <- victims
		return true
	})
	var victims []*member
	select {
	case victims = <-sprung:
	case <-time.After(3 * time.Second):
		if l.trap.set(nil); len(sprung) == 0 {
			return nil
		}
		victims = <-sprung
	}
	defer l.members.release(victims...)
	return l.crash(victims)
}
