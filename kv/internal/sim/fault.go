package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// A fault does its harm, undoes it, and then returns. An error is a promise that
// the cluster broke meanwhile.
type fault func(l *lane, ctx context.Context) error

// A family is faults that happen one at a time. Those of different families overlap.
type family int

const (
	machineFaults family = iota
	networkFaults
	memberFaults
	homeFaults
	families
)

var faults [families]map[string]fault

func register(f family, name string, do fault) {
	if faults[f] == nil {
		faults[f] = map[string]fault{}
	}
	faults[f][name] = do
}

// A lane inflicts the faults of one family.
type lane struct {
	*schedule
	workload.Dice
	// A schedule loses at most one disk, and only if every nest always has three
	// voters or more. So a majority is never destroyed.
	mayLoseDisk, lostDisk bool
}

// inflict runs a lane for each family, until the time is up and all have ended.
// Each lane draws from a random half of its family, and at its own pace, since a
// bug that needs one fault many times over is hidden by an even mix.
func (s *schedule) inflict(ctx context.Context) error {
	end := time.Now().Add(faultTime)
	var lanes sync.WaitGroup
	var errs [families]error
	for f := range families {
		l := &lane{schedule: s, Dice: workload.NewDice(s.shape.Seed, firstLaneStream-int(f)), mayLoseDisk: s.shape.Nodes >= 3}
		names := slices.Sorted(maps.Keys(faults[f]))
		l.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		names = names[:(len(names)+1)/2]
		longestGap := workload.Pick(l.Dice, []time.Duration{time.Second, 3 * time.Second, 2 * faultTime})
		switch f {
		case memberFaults:
			longestGap *= 3
		case homeFaults:
			longestGap /= 3
		}
		lanes.Go(func() {
			for gap := l.Between(0, longestGap); errs[f] == nil && gap < time.Until(end); gap = l.Between(0, longestGap) {
				time.Sleep(gap)
				// A fault's own choices must not shift those of the faults after it.
				name, next := workload.Pick(l.Dice, names), workload.NewDice(l.Uint64(), 0)
				errs[f] = workload.Blame(name, faults[f][name](l, ctx))
				l.Dice = next
			}
		})
	}
	lanes.Wait()
	time.Sleep(time.Until(end))
	return errors.Join(errs[:]...)
}

// lasting draws how long a fault lasts: a moment, or longer than a lease and an
// election, and then sometimes longer than replaceAfter too.
func (l *lane) lasting() time.Duration {
	if l.IntN(4) == 0 {
		return l.Between(0, 500*time.Millisecond).Round(time.Millisecond)
	}
	return l.Between(l.shape.Lease, l.shape.Lease+2500*time.Millisecond).Round(time.Millisecond)
}

func (l *lane) someDelay() time.Duration {
	return workload.Pick(l.Dice, []time.Duration{20 * time.Millisecond, 100 * time.Millisecond, 400 * time.Millisecond})
}

// withMembers claims up to most members, and if there is any, runs do on them.
func (l *lane) withMembers(most int, do func(victims []*member) error) error {
	victims := l.members.claim(most, l.Dice, func(*member) bool { return true })
	if len(victims) == 0 {
		return nil
	}
	defer l.members.release(victims...)
	return do(victims)
}

func (l *lane) names(members []*member) (names []string) {
	for _, m := range members {
		names = append(names, l.Name(m.index))
	}
	return names
}
