package sim

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// The folders lone-NAME and cluster-NAME of kv/testdata hold every kind of state that one release
// stored, and are never changed. A release with a new format adds its own:
//
//	go test ./kv/internal/sim -run TestPin -pin NAME
//
// They are made and opened under fake time, so today's date plays no part.
var pin = flag.String("pin", "", "write this release's files to new folders of kv/testdata")

func TestPinALoneNode(t *testing.T) {
	folder := t.TempDir()
	story.FakeTime(t, func(t *testing.T) {
		facts := pinnedFacts{Secret: kv.NewSecret()}
		c := story.New(t, facts.options(1, t.TempDir()))
		withFeeds, withRevoked := facts.fill(c)
		c.Advance(10 * time.Second) // The store flushes meanwhile.
		c.Crash(0)                  // A clean stop would give the lock back.
		facts.save(c, folder)
		c.Must(os.WriteFile(filepath.Join(folder, "backup-2.zst"), withFeeds, 0o644))
		c.Must(os.WriteFile(filepath.Join(folder, "backup-3.zst"), withRevoked, 0o644))
	})
	wantPinnedLoneNode(t, folder)
	keepPinned(t, folder, "lone-")
}

// The cluster loses power in the midst of its work. By then n1 has flushed that work to its
// tables, and n2 and n3 have it only in their logs.
func TestPinAKilledCluster(t *testing.T) {
	folder := t.TempDir()
	story.FakeTime(t, func(t *testing.T) {
		facts, stops := pinnedFacts{Secret: kv.NewSecret()}, newStops()
		controls := make(chan hooks.HomeControl, 3)
		o := facts.options(3, t.TempDir())
		o.Point = stops.point
		o.Hooks = func(i int, h *kvtest.Hooks) {
			if i == 0 {
				h.FlushBytes = 1
			}
			h.BatchRows, h.PageRows = 4, 4
			h.Started = func(control hooks.HomeControl) { controls <- control }
		}
		c := story.New(t, o)
		defer stops.release()
		facts.fill(c)
		beginHandover(c, <-controls, stops)
		resume2, resume3 := c.StallFlushes(1), c.StallFlushes(2)
		defer resume2()
		defer resume3()
		beginWork(c, stops)
		c.Advance(50 * time.Millisecond) // Too short for anyone to finish the work.
		c.CutPower(0, 1, 2)
		stops.release()
		resume2()
		resume3()
		c.Crash(0, 1, 2)
		facts.save(c, folder)
	})
	wantPinnedCluster(t, folder)
	keepPinned(t, folder, "cluster-")
}

func keepPinned(t *testing.T, folder, prefix string) {
	t.Helper()
	if *pin == "" || t.Failed() {
		return
	}
	if err := os.CopyFS(filepath.Join(testdata, prefix+*pin), os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
}

// fill stores what both kinds of folder have, and returns backups in formats 2 and 3.
func (f *pinnedFacts) fill(c *story.Cluster) (withFeeds, withRevoked []byte) {
	db, ctx := c.DB(0), c.Context()
	for i := range 200 {
		c.Put(db, fmt.Sprintf("data/row/%03d", i), fmt.Sprint("value ", i))
	}
	c.Put(db, "data/binary", "\x00\x01\xfe\xff")
	c.Put(db, "data/expiring", "later", kv.ExpiresAt(time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC)))

	c.Must(db.CreateFeed(ctx, ordersFeed.Name, ordersFeed.Range, kv.Retain(ordersFeed.Retain), kv.RetainBytes(ordersFeed.RetainBytes)))
	c.Put(db, "data/order/1", "read already")
	f.Cursor = readFeed(c, db, ordersFeed.Name, "")[0].Cursor
	c.Put(db, "data/order/2", "tea")
	c.Must(putGroup(ctx, db, "data/order/group/", "together"))
	c.Must(db.Delete(ctx, "data/order/1"))
	_, err := db.DeleteRange(ctx, kv.Range{Start: "data/order/group/4", End: "data/order/group/9"})
	c.Must(err)
	f.Unread, f.Cells = readFeed(c, db, ordersFeed.Name, f.Cursor), readCells(c, db, "data/")

	c.Must(db.SetSurvival(ctx, kv.SurviveZone))
	f.Token, err = db.CreateToken(ctx, "shop", kv.ReadOnly, "data/order/")
	c.Must(err)
	f.RevokedToken, err = db.CreateToken(ctx, "former", kv.ReadWrite)
	c.Must(err)
	c.Must(db.RevokeToken(ctx, "former"))
	lock, err := db.Lock(ctx, pinnedLock, kv.LockValue([]byte("holder")), kv.LockTTL(pinnedLockTTL))
	c.Must(err)
	f.LockToken = lock.Token()

	var before, after bytes.Buffer
	_, err = db.Backup(ctx, &before)
	c.Must(errors.Join(err, db.RevokeToken(ctx, string(kv.ReadWrite))))
	_, err = db.Backup(ctx, &after)
	c.Must(err)
	return before.Bytes(), after.Bytes()
}

// beginHandover stops a handover of half of nest 0's share in its third batch.
func beginHandover(c *story.Cluster, control hooks.HomeControl, stops *stops) {
	homes, _ := control.Homes()
	h := ident.Handover{Hashes: homes.Index()[0].Interval, From: 0, To: 1}
	h.Hashes.Start += h.Hashes.Size() / 2
	stops.stopAt(c, "handover/decided", 3, func() error { return control.HandOver(c.T.Context(), h) })
}

// beginWork leaves a scan, two transactions and the deletion of a range unfinished.
func beginWork(c *story.Cluster, stops *stops) {
	db, ctx := c.DB(0), c.Context()
	c.Must(db.CreateFeed(ctx, "work", kv.Prefix("work/txn/")))
	c.Must(putGroup(ctx, db, "work/deleted/", "old"))
	for i := range 50 {
		c.Put(db, fmt.Sprint("work/scanned/", i), "old")
	}
	_, err := kv.NewPager(kv.Prefix("work/scanned/")).Next(ctx, db)
	c.Must(err)
	c.Put(db, "work/scanned/9", "new")
	_, err = db.Add(ctx, "work/counter", 42)
	c.Must(err)
	stops.stopAt(c, "ranges/decided", 1, func() error {
		_, err := db.DeleteRange(ctx, kv.Prefix("work/deleted/"))
		return err
	})
	stops.stopAt(c, "transaction/decided", 1, func() error { return putGroup(ctx, db, "work/txn/committed/", "new") })
	stops.stopAt(c, "transaction/prepared", 1, func() error { return putGroup(ctx, db, "work/txn/prepared/", "new") })
}

// save writes the facts and the stopped members' directories to folder.
func (f *pinnedFacts) save(c *story.Cluster, folder string) {
	var directories bytes.Buffer
	files := zip.NewWriter(&directories)
	text, err := json.Marshal(f)
	c.Must(errors.Join(err, files.AddFS(os.DirFS(filepath.Dir(c.Dir(0)))), files.Close()))
	c.Must(os.WriteFile(filepath.Join(folder, "directories.zip"), directories.Bytes(), 0o644))
	c.Must(os.WriteFile(filepath.Join(folder, "facts.json"), append(text, '\n'), 0o644))
}

// stops hold up calls at named steps, until they are released.
type stops struct {
	mu       sync.Mutex
	arrivals map[string]int // For each step, the arrivals that are left until one is held up.
	reached  chan struct{}
	released chan struct{}
	release  func()
}

func newStops() *stops {
	s := &stops{arrivals: map[string]int{}, reached: make(chan struct{}, 1), released: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	return s
}

func (s *stops) point(_ int, step string) error {
	s.mu.Lock()
	s.arrivals[step]--
	stop := s.arrivals[step] == 0
	s.mu.Unlock()
	if stop {
		s.reached <- struct{}{}
		<-s.released
	}
	return nil
}

// stopAt starts call, and returns when a node is held up by the nth arrival at step.
func (s *stops) stopAt(c *story.Cluster, step string, nth int, call func() error) {
	c.T.Helper()
	s.mu.Lock()
	s.arrivals[step] = nth
	s.mu.Unlock()
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case <-s.reached:
	case <-c.Context().Done():
		select {
		case err := <-result:
			c.T.Fatalf("no node reached %s, and the call returned %v", step, err)
		default:
			c.T.Fatalf("no node reached %s, and the call has not returned", step)
		}
	}
}
