package sim

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

const (
	testdata      = "../../testdata"
	pinnedNests   = 4
	pinnedLock    = "leader"
	pinnedLockTTL = 15 * time.Second
	groupKeys     = 8 // Enough for a group to span nests.
)

var ordersFeed = kv.Feed{Name: "orders", Range: kv.Prefix("data/order/"), Retain: 48 * time.Hour, RetainBytes: 64 << 20}

// pinnedFacts are what the clients of a pinned cluster knew. pinned_make_test.go makes the folders.
type pinnedFacts struct {
	Secret, Token, RevokedToken string
	LockToken                   kv.Version
	Cursor                      kv.Cursor   // In ordersFeed.
	Unread                      []kv.Commit // Those after Cursor.
	Cells                       []kv.Cell   // Those under data/.
}

func (f *pinnedFacts) options(nodes int, dir string) story.Options {
	return story.Options{Nodes: nodes, Nests: pinnedNests, Dir: dir, Config: func(_ int, c *kv.Config) {
		c.Secret, c.DisablePlacement = f.Secret, true
	}}
}

func TestPinnedLoneNodesAndTheirBackupsOpenWhole(t *testing.T) {
	forEachPinned(t, "lone-*", wantPinnedLoneNode)
}

func TestPinnedKilledClustersOpenWhole(t *testing.T) {
	forEachPinned(t, "cluster-*", wantPinnedCluster)
}

func forEachPinned(t *testing.T, pattern string, check func(t *testing.T, folder string)) {
	folders, err := filepath.Glob(filepath.Join(testdata, pattern))
	if err != nil || len(folders) == 0 {
		t.Fatal("no release is pinned", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { check(t, folder) })
	}
}

// withPinned runs check under fake time, an hour after the folder was made, with the folder's
// directories unpacked in dir.
func withPinned(t *testing.T, folder string, check func(t *testing.T, f *pinnedFacts, dir string)) {
	story.FakeTime(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		files, err := zip.OpenReader(filepath.Join(folder, "directories.zip"))
		if err != nil {
			t.Fatal(err)
		}
		defer files.Close()
		var facts pinnedFacts
		dir := t.TempDir()
		text, err := os.ReadFile(filepath.Join(folder, "facts.json"))
		if err := errors.Join(err, json.Unmarshal(text, &facts), os.CopyFS(dir, files)); err != nil {
			t.Fatal(err)
		}
		check(t, &facts, dir)
	})
}

func wantPinnedLoneNode(t *testing.T, folder string) {
	withPinned(t, folder, func(t *testing.T, f *pinnedFacts, dir string) {
		wantSpaces(t, filepath.Join(dir, "n1"), "Fcdefmo", "")
		c := story.New(t, f.options(1, dir))
		f.wantAll(c)
		c.WantSound()
	})
	for _, format := range []byte{2, 3} {
		withPinned(t, folder, func(t *testing.T, f *pinnedFacts, _ string) {
			f.wantBackup(t, filepath.Join(folder, fmt.Sprintf("backup-%d.zst", format)), format)
		})
	}
}

func wantPinnedCluster(t *testing.T, folder string) {
	withPinned(t, folder, func(t *testing.T, f *pinnedFacts, dir string) {
		wantSpaces(t, filepath.Join(dir, "n1"), "FHLRcdefmopqs", "")
		wantSpaces(t, filepath.Join(dir, "n2"), "", "Lpq")
		c := story.New(t, f.options(3, dir))
		f.wantAll(c)

		db := c.DB(1)
		c.WantValue(db, "work/counter", "42")
		c.WantValue(db, "work/scanned/9", "new")
		for prefix, want := range map[string]int{"work/scanned/": 50, "work/deleted/": 0, "work/txn/committed/": groupKeys, "work/txn/prepared/": 0} {
			wantSame(c, "the count of "+prefix, len(readCells(c, db, prefix)), want)
		}
		committed, commits := readCells(c, db, "work/txn/committed/"), readFeed(c, db, "work", "")
		if len(commits) != 1 || len(commits[0].Events) != groupKeys || commits[0].Version != committed[0].Version {
			t.Errorf("the feed has %+v for the transaction that wrote %+v", commits, committed)
		}
		wantHandedOver(c, f.Cells)
		c.WantSound()
	})
}

// wantHandedOver requires nest 0 to have passed homes on to nest 1, and no others to have changed.
func wantHandedOver(c *story.Cluster, cells []kv.Cell) {
	c.T.Helper()
	for _, cell := range cells {
		want := kvtest.Home(cell.Key, pinnedNests)
		if kvtest.Home(cell.Key, 2*pinnedNests) == 1 { // The upper half of nest 0's share.
			want = 1
		}
		wantSame(c, "the home of "+cell.Key, c.Where(cell.Key).Home, want)
	}
}

// wantSpaces requires a stopped member to have rows in the key spaces flushed, and to have
// rows in the spaces logged only once its log is applied.
func wantSpaces(t *testing.T, dir, flushed, logged string) {
	t.Helper()
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Abort()
	has := func(space rune) (found bool) {
		for _, table := range s.Tables()[:pinnedNests] {
			err = errors.Join(err, table.Range(store.Space(space), "", "", func(string, []byte) bool { found = true; return false }))
		}
		return found
	}
	for _, space := range flushed + logged {
		if want := strings.ContainsRune(flushed, space); has(space) != want {
			t.Errorf("%s should have flushed rows in space %c: %v", dir, space, want)
		}
	}
	err = errors.Join(err, cluster.Replay(dir, s, nest.Offline(pinnedNests), false))
	for _, space := range logged {
		if !has(space) {
			t.Errorf("the log of %s makes no row in space %c", dir, space)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

// wantAll checks all that fill has stored.
func (f *pinnedFacts) wantAll(c *story.Cluster) {
	db := c.DB(c.Len() - 1)
	c.WantValue(db, pinnedLock, "holder")
	_, err := db.TryLock(c.Context(), pinnedLock)
	wantOutcome(c, "taking the held lock", err, kv.ErrLocked)
	f.wantCellsAndFeed(c, db)
	wantSame(c, "the feed after the cursor", readFeed(c, db, ordersFeed.Name, f.Cursor), f.Unread)

	status, err := db.Status(c.Context())
	c.Must(err)
	wantSame(c, "the survival goal", status.Goal, kv.SurviveZone)
	shop, err := db.WithToken(f.Token)
	c.Must(err)
	rights, err := shop.Rights()
	c.Must(err)
	rights.Created = time.Time{}
	wantSame(c, "the token", rights, kv.Token{Name: "shop", Access: kv.ReadOnly, Prefixes: []string{"data/order/"}})
	_, err = db.Authorize(f.RevokedToken)
	wantOutcome(c, "the revoked named token", err, kv.ErrDenied)
	f.wantPlainTokens(c, db, kv.ErrDenied)

	lock, err := db.Lock(c.Context(), pinnedLock) // The dead holder's TTL runs out.
	c.Must(err)
	if lock.Token() <= f.LockToken {
		c.T.Errorf("the lock's token %d follows %d", lock.Token(), f.LockToken)
	}
	c.Must(lock.Unlock(c.Context()))
	version := c.Put(db, "data/order/3", "after the restart")
	if later := readFeed(c, db, ordersFeed.Name, f.Unread[len(f.Unread)-1].Cursor); len(later) != 1 || later[0].Version != version {
		c.T.Errorf("the feed goes on with %+v after a write at version %d", later, version)
	}
}

func (f *pinnedFacts) wantBackup(t *testing.T, path string, format byte) {
	file, err := os.ReadFile(path)
	decoder, decoderErr := zstd.NewReader(nil)
	if err := errors.Join(err, decoderErr); err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	if plain, err := decoder.DecodeAll(file, nil); err != nil || !bytes.HasPrefix(plain, append([]byte("PogoKV backup\n"), format)) {
		t.Fatalf("%s begins with %.20q: %v", path, plain, err)
	}
	dir := t.TempDir()
	if _, err := kv.Restore(t.Context(), filepath.Join(dir, "n1"), bytes.NewReader(file)); err != nil {
		t.Fatal(err)
	}
	c := story.New(t, f.options(1, dir))
	f.wantCellsAndFeed(c, c.DB(0))
	c.WantGetError(c.DB(0), pinnedLock, kv.ErrNotFound)
	var readWrite error
	if format >= 3 {
		readWrite = kv.ErrDenied
	}
	f.wantPlainTokens(c, c.DB(0), readWrite)
	c.WantSound()
}

func (f *pinnedFacts) wantCellsAndFeed(c *story.Cluster, db *kv.DB) {
	c.T.Helper()
	wantSame(c, "the cells", readCells(c, db, "data/"), f.Cells)
	feeds, err := db.Feeds(c.Context())
	if err != nil || !slices.Contains(feeds, ordersFeed) {
		c.T.Errorf("the feeds are %+v, %v", feeds, err)
	}
}

func (f *pinnedFacts) wantPlainTokens(c *story.Cluster, db *kv.DB, readWrite error) {
	c.T.Helper()
	for access, want := range map[kv.Access]error{kv.ReadOnly: nil, kv.ReadWrite: readWrite} {
		token, err := kv.NewToken(f.Secret, access)
		c.Must(err)
		_, err = db.Authorize(token)
		wantOutcome(c, "the plain token "+string(access), err, want)
	}
}

// wantSame compares the two as JSON, which is how facts are stored.
func wantSame[T any](c *story.Cluster, what string, got, want T) {
	c.T.Helper()
	gotText, gotErr := json.Marshal(got)
	wantText, wantErr := json.Marshal(want)
	c.Must(errors.Join(gotErr, wantErr))
	if !bytes.Equal(gotText, wantText) {
		c.T.Errorf("%s: got %.2000s, want %.2000s", what, gotText, wantText)
	}
}

func wantOutcome(c *story.Cluster, what string, got, want error) {
	c.T.Helper()
	if !errors.Is(got, want) {
		c.T.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}

// readCells gives expiries in UTC, so that the machine's time zone plays no part.
func readCells(c *story.Cluster, db *kv.DB, prefix string) (cells []kv.Cell) {
	c.T.Helper()
	for cell, err := range db.Scan(c.Context(), kv.Prefix(prefix)) {
		c.Must(err)
		cell.Expires = cell.Expires.UTC()
		cells = append(cells, cell)
	}
	return cells
}

func readFeed(c *story.Cluster, db *kv.DB, name string, after kv.Cursor) (commits []kv.Commit) {
	c.T.Helper()
	for commit, err := range db.Changes(c.Context(), name, after, kv.UntilNow()) {
		c.Must(err)
		commits = append(commits, commit)
	}
	return commits
}

// putGroup writes groupKeys keys in one transaction.
func putGroup(ctx context.Context, db *kv.DB, prefix, value string) error {
	return db.Update(ctx, func(tx *kv.Tx) (err error) {
		for i := range groupKeys {
			err = errors.Join(err, tx.Put(fmt.Sprint(prefix, i), []byte(value)))
		}
		return err
	})
}
