package kv_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// clockedCluster returns an eager cluster, and a way to set all its wall clocks forward.
func clockedCluster(t *testing.T, nodes int) (*kvtest.Cluster, func(time.Duration)) {
	clock := kvtest.NewClock(0)
	return memoryCluster(t, kvtest.Options{Nodes: nodes, Hooks: func(_ int, k *kvtest.Hooks) {
		k.Clock, k.Round = clock, 20*time.Millisecond
	}}), clock.StepWall
}

func TestOnlyKeepTTLAndAddKeepAnExpiry(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		at := time.Now().Add(time.Hour)
		put(t, db, "k", "1", kv.ExpiresAt(at))
		put(t, db, "k", "2", kv.KeepTTL())
		_, err := db.Add(t.Context(), "k", 1)
		if must(t, err); !wantValue(t, db, "k", "3").Expires.Equal(at) {
			t.Fatal("the deadline has changed")
		}
		if put(t, db, "k", "4"); !wantValue(t, db, "k", "4").Expires.IsZero() {
			t.Fatal("a plain put has kept the deadline")
		}
		put(t, db, "k", "5", kv.ExpiresAt(time.Unix(-5, 0)))
		wantAbsent(t, db, "k")
		put(t, db, "k", "6", kv.ExpiresAt(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
		put(t, db, "long", "7", kv.TTL(1<<63-1))
		wantValue(t, db, "k", "6")
		wantValue(t, db, "long", "7")
	})
}

func TestDeadlineSurvivesAMoveAFailoverAndARestart(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c, advance := clockedCluster(t, 3)
		version := put(t, c.DB(0), "k", "v", kv.TTL(time.Hour))
		deadline := wantValue(t, c.DB(0), "k", "v").Expires
		keeper := outsider(t, c, "k")
		draw(t, c.DB(keeper), c.Name(keeper), "k", "v", kv.KeepTTL())
		c.Kill(keeper)
		other := (keeper + 1) % 3
		wantValue(t, c.DB(other), "k", "v")
		for i := range 3 {
			must(t, c.Stop(i))
		}
		must(t, c.Restart(t.Context(), 0, 1, 2))
		for i := range 3 {
			readUntilLocal(t, c.DB(i), "k", "v")
			if got := wantValue(t, c.DB(i), "k", "v").Expires; !got.Equal(deadline) {
				t.Fatalf("the deadline went from %v to %v", deadline, got)
			}
		}

		advance(time.Hour)
		for i := range 3 {
			wantAbsent(t, c.DB(i), "k")
		}
		advance(-time.Hour)
		wantAbsent(t, c.DB(other), "k")
		if again := put(t, c.DB(other), "k", "new", kv.IfAbsent()); again <= version {
			t.Fatalf("version %d follows %d", again, version)
		}
	})
}

func TestExpiredCellsGoWithoutBeingRead(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c, advance := clockedCluster(t, 1)
		ops := []kv.Op{kv.PutOp("stays", nil, kv.TTL(3*time.Hour))}
		for i := range 20_000 {
			ops = append(ops, kv.PutOp(fmt.Sprint(i), []byte("value"), kv.TTL(time.Hour)))
		}
		_, err := c.DB(0).Batch(t.Context(), ops)
		must(t, err)
		advance(2 * time.Hour)
		eventually(t, func() error {
			status, err := c.DB(0).Status(t.Context())
			must(t, err)
			node := status.Nodes[0]
			return unless(node.Cells == 1 && node.LiveBytes == uint64(len("stays")), node)
		})
	})
}
