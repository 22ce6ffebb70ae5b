package faulttest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

const (
	damageCells = 600
)

func damageKey(i int) string   { return fmt.Sprintf("cell/%04d", i) }
func damageValue(i int) string { return fmt.Sprintf("value of %04d %60s", i, "") }

// stockCells writes the cells, and waits until every node has flushed them.
func stockCells(c *story.Cluster) {
	var ops []kv.Op
	for i := range damageCells {
		ops = append(ops, kv.PutOp(damageKey(i), []byte(damageValue(i))))
	}
	_, err := c.DB(0).Batch(c.Context(), ops)
	c.Must(err)
	c.Advance(6 * time.Second)
}

// flipNear flips a bit for each place in node i's data file that holds text. where
// gives the byte to change, from the start of the page and the place of the text.
func flipNear(c *story.Cluster, i int, text string, where func(content []byte, start, at int) int) {
	c.T.Helper()
	f, err := os.OpenFile(filepath.Join(c.Dir(i), "cells.db"), os.O_RDWR, 0)
	c.Must(err)
	data, err := os.ReadFile(f.Name())
	c.Must(err)
	flips := 0
	for start := 0; start < len(data); start += page {
		content := data[start : start+page]
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			if at = where(content, start, start+at); at >= 0 {
				_, err = f.WriteAt([]byte{data[at] ^ 2}, int64(at))
				c.Must(err)
				flips++
			}
		}
	}
	if c.Must(f.Close()); flips == 0 {
		c.T.Fatalf("the file has no place for %q", text)
	}
}

func inText(_ []byte, _, at int) int     { return at + 5 }
func inCount(_ []byte, start, _ int) int { return start + 10 }

// inOverflow picks the third byte of the count of overflow pages.
func inOverflow(_ []byte, start, _ int) int { return start + 14 }

func inBranchKey(content []byte, _, at int) int {
	if binary.NativeEndian.Uint16(content[8:]) != 0x01 {
		return -1
	}
	return at + 7
}

func problems(c *story.Cluster, i int) string {
	status, err := c.DB(i).Status(c.Context())
	c.Must(err)
	return strings.Join(status.Problems, "\n")
}

func awaitProblem(c *story.Cluster, i int, words string) {
	c.T.Helper()
	c.Eventually(func() error {
		if got := problems(c, i); !strings.Contains(got, words) || words == "" && got != "" {
			return fmt.Errorf("the problems are %q, and not %q", got, words)
		}
		return nil
	})
}

func wantAllCells(c *story.Cluster, db *kv.DB) {
	c.T.Helper()
	n := 0
	for cell, err := range db.Scan(c.Context(), kv.Prefix("cell/")) {
		if c.Must(err); cell.Key != damageKey(n) || string(cell.Value) != damageValue(n) {
			c.T.Fatalf("cell %d is %s = %q", n, cell.Key, cell.Value)
		}
		n++
	}
	backup, err := db.Backup(c.Context(), new(bytes.Buffer))
	if c.Must(err); n != damageCells || backup.Cells != damageCells {
		c.T.Fatalf("a scan has %d cells, and a backup %d", n, backup.Cells)
	}
}

func wantSoundFiles(c *story.Cluster, i int) {
	c.T.Helper()
	c.Must(c.Stop(i))
	report, err := kv.CheckDir(c.Context(), c.Dir(i))
	if c.Must(err); len(report.Problems) > 0 {
		c.T.Fatalf("the files have problems: %q", report.Problems)
	}
}

func TestDamageThatNobodyReadsIsFoundShownAndMended(t *testing.T) {
	for name, tc := range map[string]struct {
		text            string
		where           func(content []byte, start, at int) int
		keeper, stopped bool
	}{
		"a follower's value":         {text: damageValue(300), where: inText},
		"a keeper's leaf count":      {text: damageValue(300), where: inCount, keeper: true},
		"a branch key, stopped":      {text: "cell/0", where: inBranchKey, stopped: true},
		"the registry":               {text: "roster", where: func(_ []byte, _, at int) int { return at + 30 }},
		"the registry, stopped":      {text: "roster", where: func(_ []byte, _, at int) int { return at + 30 }, stopped: true},
		"an overflow count, stopped": {text: damageValue(300), where: inOverflow, stopped: true},
	} {
		t.Run(name, func(t *testing.T) {
			var held atomic.Bool
			var installs atomic.Int32
			story.Run(t, story.Options{Nodes: 3, Nests: 1, Point: func(_ int, name string) error {
				for name == "snapshot/before-send" && held.Load() {
					time.Sleep(10 * time.Millisecond)
				}
				if name == "snapshot/after-install" {
					installs.Add(1)
				}
				return nil
			}}, func(c *story.Cluster) {
				defer held.Store(false)
				stockCells(c)
				i := c.KeeperOf(damageKey(0))
				if !tc.keeper {
					i = (i + 1) % 3
				}
				other := (i + 1) % 3
				var starting sync.WaitGroup
				var started error
				held.Store(true)
				if tc.stopped {
					c.Must(c.Stop(i))
					flipNear(c, i, tc.text, tc.where)
					starting.Go(func() { started = c.Restart(c.Context(), i) }) // It is not ready while damaged.
				} else {
					flipNear(c, i, tc.text, tc.where)
				}
				awaitProblem(c, other, c.Name(i)+" has damaged data")
				wantAllCells(c, c.DB(other))

				held.Store(false)
				starting.Wait()
				c.Must(started)
				awaitProblem(c, other, "")
				if c.Advance(time.Minute); installs.Load() != 1 {
					t.Errorf("%d replicas were rebuilt", installs.Load())
				}
				wantAllCells(c, c.DB(i))
				wantSoundFiles(c, i)
			})
		})
	}
}

func TestFlushThatMeetsDamageHasTheReplicaRebuilt(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: 1}, func(c *story.Cluster) {
		stockCells(c)
		i := (c.KeeperOf(damageKey(0)) + 1) % 3
		c.Put(c.DB(0), damageKey(300), damageValue(300))
		c.Advance(100 * time.Millisecond) // It is applied, and not yet flushed.
		flipNear(c, i, damageValue(300), inOverflow)
		c.Advance(6 * time.Second)
		if c.Must(c.DB(i).Err()); !strings.Contains(c.Logs(), "writing nest 0") {
			t.Fatal("no flush met the damage")
		}
		wantAllCells(c, c.DB(i))
		wantSoundFiles(c, i)
	})
}

func TestNestWhoseReplicasAreAllDamagedServesTheRest(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, story.Options{Nodes: 3, Nests: 1})
		stockCells(c)
		for i := range 3 {
			flipNear(c, i, damageValue(200+100*i), inText)
		}
		c.Advance(80 * time.Second)
		awaitProblem(c, 0, "no sound replica")
		c.Put(c.DB(0), damageKey(1), "new")
		c.WantValue(c.DB(1), damageKey(0), damageValue(0))
	})
}

// A disk that drops a write leaves an older page, all of whose checksums pass.
func TestLostWriteReachesNeitherABackupNorANewMember(t *testing.T) {
	for name, meet := range map[string]func(c *story.Cluster){
		"backup": func(c *story.Cluster) {
			backup, err := c.DB(0).Backup(c.Context(), new(bytes.Buffer))
			if c.Must(err); backup.Cells != damageCells {
				c.T.Fatalf("the backup has %d cells", backup.Cells)
			}
		},
		"new member": func(c *story.Cluster) {
			_, err := c.Add(c.Context())
			c.Must(errors.Join(err, c.DB(0).SetFloor(c.Context(), 4)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			story.Run(t, story.Options{Nodes: 3, Nests: 1}, func(c *story.Cluster) {
				stockCells(c)
				i := c.KeeperOf(damageKey(0))
				dropLastRecordOfLeaf(c, i, damageValue(300))
				meet(c)
				c.Advance(10 * time.Second)
				if !strings.Contains(c.Logs(), fmt.Sprintf("counts %d cells", damageCells)) {
					t.Fatal("the counts were not compared")
				}
				wantAllCells(c, c.DB(i))
			})
		})
	}
}

// dropLastRecordOfLeaf makes the leaf that holds text a sound one with one record less.
func dropLastRecordOfLeaf(c *story.Cluster, i int, text string) {
	f, err := os.OpenFile(filepath.Join(c.Dir(i), "cells.db"), os.O_RDWR, 0)
	c.Must(err)
	data, err := os.ReadFile(f.Name())
	c.Must(err)
	const header, element = 16, 16
	start, order := bytes.Index(data, []byte(text))/page*page, binary.NativeEndian
	content := data[start : start+page]
	count := int(order.Uint16(content[10:])) - 1
	order.PutUint16(content[10:], uint16(count))
	copy(content[header+count*element:], content[header+(count+1)*element:])
	for e := range count {
		offset := content[header+e*element+4:]
		order.PutUint32(offset, order.Uint32(offset)-element)
	}
	_, err = f.WriteAt(content, int64(start))
	c.Must(errors.Join(err, f.Close()))
}

func loneNode() story.Options {
	return story.Options{Nodes: 1, Nests: 1, Config: func(_ int, c *kv.Config) {
		_ = c.Listener.Close()
		c.Listener, c.Join = nil, nil
	}}
}

func TestLoneNodeShowsDamageAndRefusesToWriteIntoIt(t *testing.T) {
	for name, where := range map[string]func([]byte, int, int) int{
		"overflow count":    inOverflow,
		"a neighbour's key": func(_ []byte, _, at int) int { return at - 20 },
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				c := story.New(t, loneNode())
				stockCells(c)
				c.Must(c.Stop(0))
				flipNear(c, 0, damageValue(301), where)
				for range 2 { // The second start replays the refused write.
					c.Revive(0)
					awaitProblem(c, 0, "no sound replica")
					_, err := c.DB(0).Put(c.Context(), damageKey(300), nil)
					if !errors.Is(err, kv.ErrCorrupt) {
						t.Fatalf("the write gave %v", err)
					}
					c.Put(c.DB(0), damageKey(0), "new")
					c.Crash(0)
				}
				c.Revive(0)
				c.Advance(time.Minute)
				c.WantValue(c.DB(0), damageKey(0), "new")
			})
		})
	}
}

func TestLoneNodeDoesNotUndoAnAcknowledgedWriteWhenReplayMeetsDamage(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, loneNode())
		stockCells(c)
		c.Must(c.DB(0).Update(c.Context(), func(tx *kv.Tx) error {
			cell, err := tx.Get(damageKey(300))
			return errors.Join(err, tx.Put("copy", cell.Value))
		}))
		c.Crash(0)
		flipNear(c, 0, damageValue(300), inText)
		err := c.Restart(c.Context(), 0)
		if err == nil {
			_, err = c.DB(0).Get(c.Context(), "copy")
		}
		if !errors.Is(err, kv.ErrCorrupt) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestRecoveryRefusesAReplicaThatHasFewerCellsThanItCounts(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: 1}, func(c *story.Cluster) {
		stockCells(c)
		dropLastRecordOfLeaf(c, 0, damageValue(300))
		c.Must(c.Stop(0))
		_, err := kv.Recover(c.Context(), []string{c.Dir(0)})
		if !errors.Is(err, kv.ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprintf("counts %d cells", damageCells)) {
			t.Fatalf("got %v", err)
		}
		c.Must(c.Restart(c.Context(), 0)) // The directory is as it was.
		_, err = c.DB(0).Check(c.Context())
		c.Must(err)
	})
}
