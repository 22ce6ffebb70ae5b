package kv_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// skewedNests has three nests, of which one is kept by a member whose clock is a day ahead.
func skewedNests() story.Options {
	return story.Options{
		Nodes: 3, Nests: 3,
		Config: func(_ int, c *kv.Config) { c.DisablePlacement = true },
		Hooks: func(i int, h *kvtest.Hooks) {
			if i == 0 {
				h.Clock = kvtest.NewClock(0)
				h.Clock.StepWall(24 * time.Hour)
			}
		},
	}
}

// keyAt returns a key whose keeper is the given member.
func keyAt(c *story.Cluster, member int) (key string) {
	n := 0
	c.Eventually(func() error {
		n++
		key = fmt.Sprint("k", n)
		c.Put(c.Client(fmt.Sprint(key, "-", member), kv.DialConfig{}), key, "v") // A new client has seen no version.
		return unless(c.KeeperOf(key) == member, key)
	})
	return key
}

func TestAWriteGetsAVersionAboveAllThatItsCallerHasSeen(t *testing.T) {
	for name, open := range map[string]func(*story.Cluster) *kv.DB{
		"visitor": func(c *story.Cluster) *kv.DB { return c.Visitor("v") },
		"direct":  func(c *story.Cluster) *kv.DB { return c.Client("d", kv.DialConfig{Direct: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			story.Run(t, skewedNests(), func(c *story.Cluster) {
				ahead, behind, db := keyAt(c, 0), keyAt(c, 1), open(c)
				c.Advance(time.Second)
				seen := c.Put(c.DB(0), ahead, "v")
				c.WantValue(db, ahead, "v")
				if next := c.Put(db, behind, "v"); next <= seen {
					c.T.Fatalf("version %d follows a read of %d", next, seen)
				}
			})
		})
	}
}

func TestATransactionLiftsTheNestsThatItOnlyRead(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		ahead, behind := keyAt(c, 0), keyAt(c, 1)
		c.Must(c.DB(0).Update(c.Context(), func(tx *kv.Tx) error {
			_, err := tx.GetMany([]string{behind})
			return errors.Join(err, tx.Put(ahead, []byte("v")))
		}))
		committed := wantValue(c.T, c.DB(0), ahead, "v").Version
		if next := c.Put(c.DB(2), behind, "v"); next <= committed {
			c.T.Fatalf("a key got version %d after a transaction that read it got %d", next, committed)
		}
	})
}

func TestAThinClientWritesAboveADeleteThatItHasWatched(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		ahead, behind, db := keyAt(c, 0), keyAt(c, 1), c.Client("thin", kv.DialConfig{})
		var beforeDelete kv.Version
		for e, err := range db.Watch(c.Context(), kv.Range{Start: ahead, End: ahead + "\x00"}) {
			if c.Must(err); e.Kind == kv.EventDelete {
				break
			}
			if e.Kind == kv.EventSynced {
				beforeDelete = c.Put(c.DB(0), ahead, "v")
				c.Must(c.DB(0).Delete(c.Context(), ahead))
			}
		}
		if next := c.Put(db, behind, "v"); next <= beforeDelete+1 {
			c.T.Fatalf("version %d follows a delete that came after version %d", next, beforeDelete)
		}
	})
}
