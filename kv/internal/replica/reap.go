package replica

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// soloTime is how long the driver applies entries before it calls for help.
	// Less work than this is not worth waking a thread for.
	soloTime = 100 * time.Microsecond
	// maxAppliers counts the driver too.
	maxAppliers = 4
)

// reapAll finishes the visits of a pass.
func reapAll(ripe []*Group) error {
	for _, g := range ripe {
		g.noteSynced()
	}
	start, helped := time.Now(), false
	for i, g := range ripe {
		if rest := ripe[i:]; !helped && len(rest) > 1 && time.Since(start) > soloTime {
			helped = true
			if err := applyTogether(rest); err != nil {
				return err
			}
		}
		if err := g.reap(); err != nil {
			return err
		}
	}
	return nil
}

// applyTogether has several goroutines apply the entries of groups. The driver is
// one of them and waits for the rest, so they may read what belongs to it.
func applyTogether(groups []*Group) error {
	var taken atomic.Int32
	work := func() (err error) {
		for i := taken.Add(1); err == nil && int(i) <= len(groups); i = taken.Add(1) {
			err = groups[i-1].applyIfPlain()
		}
		return err
	}
	var helpers sync.WaitGroup
	var errs [maxAppliers]error
	for i := 1; i < min(maxAppliers, runtime.GOMAXPROCS(0), len(groups)); i++ {
		helpers.Go(func() { errs[i] = guard(work) })
	}
	errs[0] = guard(work)
	helpers.Wait()
	return errors.Join(errs[:]...)
}

// applyIfPlain leaves changes of configuration to the driver, since they write
// to its batch and its outbox.
func (g *Group) applyIfPlain() error {
	g.Lock()
	defer g.Unlock()
	if g.ended || slices.ContainsFunc(g.committed, func(e *pb.Entry) bool { return e.GetType() != pb.EntryNormal }) {
		return nil
	}
	return g.apply()
}
