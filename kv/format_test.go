package kv_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// Each folder under testdata holds what one release stored, and is never changed.
// A release with a new format adds one:
//
//	go test ./kv -run TestPinFormats -pin v2
//	kv restore --dir DIR kv/testdata/v2/backup.zst
//	kv export --dir DIR > kv/testdata/v2/export.jsonl
//
// Package cli imports the exports.
var pin = flag.String("pin", "", "write this release's files to a new folder of testdata")

var pinnedDeadline = time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC)

// pinnedCells is what each of those files holds.
var pinnedCells = []kv.Cell{
	{Key: "binary\xff\x00", Value: []byte{0, 1, 0xfe, 0xff}},
	{Key: "counter", Value: []byte("42")},
	{Key: "empty", Value: []byte{}},
	{Key: "expiring", Value: []byte("later"), Expires: pinnedDeadline},
	{Key: "moved", Value: []byte("away from home")},
	{Key: "unflushed/1", Value: []byte("only in the log")},
	{Key: "unflushed/2", Value: []byte("only in the log")},
}

func wantPinnedCells(t *testing.T, db *kv.DB) {
	t.Helper()
	got := scan(t, db, kv.Range{})
	if len(got) != len(pinnedCells) {
		t.Fatalf("found %q", keysOf(got))
	}
	for i, want := range pinnedCells {
		if got[i].Key != want.Key || !bytes.Equal(got[i].Value, want.Value) || !got[i].Expires.Equal(want.Expires) {
			t.Errorf("got %+v, want %+v", got[i], want)
		}
		if version := put(t, db, want.Key, "new", kv.IfVersion(got[i].Version)); version <= got[i].Version {
			t.Errorf("version %d of %q follows %d", version, want.Key, got[i].Version)
		}
	}
	wantClean(t, db)
}

func TestFilesOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	releases, err := filepath.Glob("testdata/v*")
	if err != nil || len(releases) == 0 {
		t.Fatal("no release is pinned", err)
	}
	for _, release := range releases {
		t.Run(filepath.Base(release)+"/directory", func(t *testing.T) {
			files, err := zip.OpenReader(filepath.Join(release, "directory.zip"))
			must(t, err)
			defer files.Close()
			dir := t.TempDir()
			must(t, os.CopyFS(dir, files))
			db := openDir(t, dir)
			if at := where(t, db, "moved"); at.Nest == at.Home {
				t.Errorf("the moved cell is at %+v", at)
			}
			wantPinnedCells(t, db)
		})
		t.Run(filepath.Base(release)+"/backup", func(t *testing.T) {
			backup, err := os.ReadFile(filepath.Join(release, "backup.zst"))
			must(t, err)
			dir := t.TempDir()
			_, err = kv.Restore(t.Context(), dir, bytes.NewReader(backup))
			must(t, err)
			wantPinnedCells(t, openDir(t, dir))
		})
	}
}

// TestPinFormats makes such files, checks them, and with -pin keeps them.
func TestPinFormats(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var noFlush atomic.Bool
	c := kvtest.New(t, kvtest.Options{
		Nodes:  2,
		Config: func(_ int, c *kv.Config) { c.Floor, c.Nests = 1, 4 },
		Hooks: func(_ int, k *kvtest.Hooks) {
			k.Point = func(name string) error {
				if name == "flush/before-commit" && noFlush.Load() {
					return errors.New("stopped before the flush")
				}
				return nil
			}
		},
	})
	put(t, c.DB(0), "moved", "at home")
	stays := outsider(t, c, "moved")
	db := c.DB(stays)
	draw(t, db, c.Name(stays), "moved", "away from home")
	must(t, db.RemoveNode(ctx, c.Name(1-stays)))
	<-c.DB(1 - stays).Done()
	for _, cell := range pinnedCells[:4] {
		put(t, db, cell.Key, string(cell.Value), kv.ExpiresAt(cell.Expires))
	}
	put(t, db, "counter", "40")
	put(t, db, "deleted", "soon")
	must(t, c.Stop(stays))

	// From here on nothing reaches bbolt. Should the flusher stop the node early,
	// the next run does the rest.
	var backup bytes.Buffer
	eventually(t, func() error {
		c.Kill(stays)
		noFlush.Store(false)
		must(t, c.Restart(ctx, stays))
		noFlush.Store(true)
		db := c.DB(stays)
		_, err := db.Batch(ctx, []kv.Op{kv.PutOp("counter", []byte("40")), kv.AddOp("counter", 2), kv.DeleteOp("deleted")})
		backup.Reset()
		err = errors.Join(err, db.Update(ctx, func(tx *kv.Tx) error {
			return errors.Join(tx.Put("unflushed/1", pinnedCells[5].Value), tx.Put("unflushed/2", pinnedCells[6].Value))
		}))
		_, failed := db.Backup(ctx, &backup)
		return errors.Join(err, failed)
	})
	c.Kill(stays)

	if *pin != "" {
		var directory bytes.Buffer
		files := zip.NewWriter(&directory)
		folder := filepath.Join("testdata", *pin)
		must(t, errors.Join(files.AddFS(os.DirFS(c.Dir(stays))), files.Close(), os.MkdirAll("testdata", 0o755)))
		must(t, os.Mkdir(folder, 0o755))
		must(t, os.WriteFile(filepath.Join(folder, "directory.zip"), directory.Bytes(), 0o644))
		must(t, os.WriteFile(filepath.Join(folder, "backup.zst"), backup.Bytes(), 0o644))
	}
	wantPinnedCells(t, openDir(t, c.Dir(stays)))
}
