package sim

import (
	"bytes"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// halfHandedOver tells a story of three members and two nests. It begins when the third batch of
// a handover from nest 0 to nest 1 is committed, and the node that coordinates it runs atBatch.
func halfHandedOver(t *testing.T, atBatch func(*story.Cluster) error, tell func(*steadyLoad)) {
	var c *story.Cluster
	var controls sync.Map
	var batches atomic.Int32
	story.Run(t, story.Options{
		Nodes: 3, Nests: 2,
		Config: func(_ int, c *kv.Config) { c.DisablePlacement = true },
		Hooks: func(i int, h *kvtest.Hooks) {
			h.BatchRows, h.Started = 16, func(control hooks.HomeControl) { controls.Store(i, control) }
		},
		Point: func(_ int, step string) error {
			if step == "handover/decided" && batches.Add(1) == 3 {
				return atBatch(c)
			}
			return nil
		},
	}, func(running *story.Cluster) {
		c = running
		load := startSteadyLoad(c, 300)
		c.Advance(time.Second)
		load.clients.Stop()
		control, _ := controls.Load(0)
		c.Must(control.(hooks.HomeControl).HandOver(c.Context(), ident.Handover{Hashes: ident.FoundingShare(0, 2)[0], To: 1}))
		for batches.Load() < 3 {
			c.Must(c.T.Context().Err())
			c.Advance(time.Millisecond)
		}
		tell(load)
	})
}

func (l *steadyLoad) wantWhole(db *kv.DB) {
	l.T.Helper()
	if total, err := l.total(l.Context(), db); err != nil || total != 0 {
		l.T.Errorf("the rows add up to %d (%v)", total, err)
	}
}

func TestRecoveryInTheMiddleOfAHandoverLosesNothing(t *testing.T) {
	halfHandedOver(t, func(c *story.Cluster) error {
		c.CutPower(0, 1, 2)
		return story.ErrPowerCut
	}, func(l *steadyLoad) {
		l.Crash(0, 1, 2)
		_, err := kv.Recover(l.Context(), []string{l.Dir(0), l.Dir(1), l.Dir(2)})
		l.Must(err)
		l.Revive(0, 1, 2)
		l.wantWhole(l.DB(0))
	})
}

func TestScanBackupCheckAndWhereWorkInTheMiddleOfAHandover(t *testing.T) {
	var resume atomic.Bool
	halfHandedOver(t, func(*story.Cluster) error {
		for !resume.Load() { // The keepers resolve the batch, and no other begins.
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}, func(l *steadyLoad) {
		defer resume.Store(true)
		l.wantWhole(l.DB(0)) // Both nests list the batch, until the old home has resolved it.
		l.WantSound()
		first := int64(0)
		for kvtest.Home(row(first), 2) != 0 {
			first++
		}
		if at := l.Where(row(first)); at.Home != 1 || at.Nest != 1 {
			l.T.Errorf("a key behind the cursor is at %+v", at)
		}
		var file bytes.Buffer
		_, err := l.DB(0).Backup(l.Context(), &file)
		l.Must(err)
		for nests, opts := range map[int][]kv.RestoreOption{1: nil, 5: {kv.RestoreNests(5)}} {
			dir := filepath.Join(l.T.TempDir(), "restored")
			_, err := kv.Restore(l.Context(), dir, bytes.NewReader(file.Bytes()), opts...)
			l.Must(err)
			db, err := kv.Open(l.Context(), kv.Config{Dir: dir})
			l.Must(err)
			l.wantWhole(db)
			status, err := db.Status(l.Context())
			if l.Must(errors.Join(err, db.Close())); status.Nests != nests {
				l.T.Errorf("the restored cluster has %d nests, want %d", status.Nests, nests)
			}
		}
	})
}
