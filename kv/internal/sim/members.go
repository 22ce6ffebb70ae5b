package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/kvtest/history"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// members starts and stops a schedule's members, as a service manager would. A
// start may have to wait for a fault to end, so each runs in the background.
type members struct {
	cluster *story.Cluster
	journal *workload.Journal

	mu  sync.Mutex
	all []*member
}

type member struct {
	index   int
	run     *workload.Group // Starts the node and awaits its end. Nil while it is stopped.
	claimed bool            // A fault is at work on it, and no other may start or stop it.
	leaving bool            // It is being removed, or has been.
}

// watchMembers takes charge of a cluster whose members are running.
func watchMembers(c *story.Cluster, j *workload.Journal) *members {
	ms := &members{cluster: c, journal: j}
	for i := range c.Len() {
		ms.start(ms.add(i, false))
	}
	return ms
}

func (ms *members) add(index int, claimed bool) *member {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.all = append(ms.all, &member{index: index, claimed: claimed})
	return ms.all[len(ms.all)-1]
}

// start starts m unless it is running, and does not wait for it. A node that stops
// for a reason that no fault explains is a violation.
func (ms *members) start(m *member) {
	run := workload.NewGroup(context.Background())
	m.run = run
	run.Go(func() {
		var err error
		if ms.cluster.DB(m.index) == nil {
			err = ms.cluster.Restart(run.Ctx, m.index)
		}
		if err == nil {
			db := ms.cluster.DB(m.index)
			select {
			case <-db.Done():
				err = db.Err()
			case <-run.Ctx.Done():
			}
		}
		if run.Ctx.Err() == nil && !ms.explained(m, err) {
			ms.journal.Violate(history.Violation{Check: "node stopped", Detail: fmt.Sprintf("%s: %v", ms.cluster.Name(m.index), err)})
		}
	})
}

func (ms *members) explained(m *member, err error) bool {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return errors.Is(err, story.ErrPowerCut) || errors.Is(err, syscall.EIO) || m.leaving && errors.Is(err, cluster.ErrRemoved)
}

// crash cuts the power of all victims at one instant.
func (ms *members) crash(victims ...*member) {
	for _, m := range victims {
		ms.cluster.CutPower(m.index)
	}
	var stops sync.WaitGroup
	for _, m := range victims {
		stops.Go(func() {
			m.endRun()
			ms.cluster.Kill(m.index)
		})
	}
	stops.Wait()
}

func (m *member) endRun() {
	if m.run != nil {
		m.run.Stop()
		m.run = nil
	}
}

func (ms *members) close() {
	for _, m := range ms.all {
		m.endRun()
	}
}

// claim reserves the members that wanted picks and no other fault has.
func (ms *members) claim(most int, order workload.Dice, wanted func(*member) bool) (claimed []*member) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, i := range order.Perm(len(ms.all)) {
		if m := ms.all[i]; len(claimed) < most && !m.claimed && wanted(m) {
			m.claimed, claimed = true, append(claimed, m)
		}
	}
	return claimed
}

func (ms *members) release(claimed ...*member) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range claimed {
		m.claimed = false
	}
}

func (ms *members) markLeaving(m *member) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m.leaving = true
}

// staying returns the indexes of the members that are not leaving.
func (ms *members) staying() (indexes []int) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.all {
		if !m.leaving {
			indexes = append(indexes, m.index)
		}
	}
	return indexes
}

// endpoints returns the staying members that are open.
func (ms *members) endpoints() (open []workload.Endpoint) {
	for _, i := range ms.staying() {
		if db := ms.cluster.DB(i); db != nil {
			open = append(open, workload.Endpoint{Name: ms.cluster.Name(i), Kind: workload.Member, DB: db})
		}
	}
	return open
}

// awaitWhole returns when every staying member is ready, lists just those members,
// and finds no problem.
func (ms *members) awaitWhole(ctx context.Context) error {
	return workload.Eventually(ctx, "floor", func(ctx context.Context) error {
		err := ms.whole(ctx)
		if err != nil {
			time.Sleep(200 * time.Millisecond) // A status is a call to every member.
		}
		return err
	})
}

func (ms *members) whole(ctx context.Context) error {
	staying := ms.staying()
	if i := slices.IndexFunc(staying, func(i int) bool { return ms.cluster.DB(i) == nil }); i >= 0 {
		return fmt.Errorf("%s is not ready", ms.cluster.Name(staying[i]))
	}
	for _, e := range ms.endpoints() {
		status, err := e.DB.Status(ctx)
		// With too few regions that warning stays. Misplaced says whether anything can be done about it.
		status.Problems = slices.DeleteFunc(status.Problems, func(p string) bool { return strings.HasPrefix(p, "Losing region") })
		switch {
		case err != nil:
			return fmt.Errorf("%s gives no status: %w", e.Name, err)
		case len(status.Nodes) != len(staying):
			return fmt.Errorf("%s lists %d members, not %d", e.Name, len(status.Nodes), len(staying))
		case status.Misplaced > 0:
			return fmt.Errorf("%s counts %d nests that do not suit the survival goal", e.Name, status.Misplaced)
		case len(staying) >= status.Floor && (len(status.Problems) > 0 || status.BelowFloor > 0):
			return fmt.Errorf("%s says: %s", e.Name, strings.Join(status.Problems, " "))
		}
	}
	return nil
}
