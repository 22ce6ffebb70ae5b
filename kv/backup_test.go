package kv_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func takeBackup(t *testing.T, db *kv.DB) ([]byte, kv.BackupInfo) {
	t.Helper()
	var file bytes.Buffer
	info, err := db.Backup(t.Context(), &file)
	if err != nil || info.Bytes != int64(file.Len()) {
		t.Fatalf("backup of %d bytes: %+v, %v", file.Len(), info, err)
	}
	return file.Bytes(), info
}

func openRestored(t *testing.T, file []byte) *kv.DB {
	t.Helper()
	dir := t.TempDir()
	_, err := kv.Restore(t.Context(), dir, bytes.NewReader(file))
	must(t, err)
	wantDirClean(t, dir)
	return openDir(t, dir)
}

func TestBackupsDuringTransfersAndMovesRestoreWithTheRightTotal(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 4, nil)
	visitor, err := c.Visit(t.Context(), 1)
	must(t, err)
	openLedger(t, c.DB(0))
	stop := shuffleLedger(t, c)
	var files [][]byte
	for _, db := range []*kv.DB{c.DB(0), visitor, dialAddrs(t, c.Addr(2))} {
		moves := movesSoFar(c)
		eventually(t, func() error { return unless(movesSoFar(c) > moves, moves) })
		for range 3 {
			file, _ := takeBackup(t, db)
			files = append(files, file)
		}
	}
	stop()
	for _, file := range files {
		db := openRestored(t, file)
		wantLedgerWhole(t, db)
		must(t, db.Close())
	}
}

// A writer finishes each write before the next, in another nest. A backup that
// has a write and lacks an earlier one shows a state that never was. The writer is
// near every keeper, and so much faster than the news between them.
func TestABackupIsOneMomentAcrossNests(t *testing.T) {
	t.Parallel()
	c := kvtest.New(t, kvtest.Options{Nodes: 3, RTT: 30 * time.Millisecond, Config: func(_ int, c *kv.Config) {
		c.Floor, c.Nests, c.DisablePlacement = 1, 3, true
	}})
	var near [3]*kv.DB // By nest.
	for n := 0; slices.Contains(near[:], nil); n++ {
		if key := strconv.Itoa(n); near[kvtest.Home(key, 3)] == nil {
			put(t, c.DB(0), key, "")
			near[kvtest.Home(key, 3)] = c.DB(c.Index(where(t, c.DB(0), key).Keeper))
			must(t, c.DB(0).Delete(t.Context(), key))
		}
	}
	var written atomic.Int64
	stop := background(t, func(ctx context.Context, n int) error {
		key := strconv.Itoa(n)
		_, err := near[kvtest.Home(key, 3)].Put(ctx, key, nil)
		written.Store(int64(n + 1))
		return err
	})
	files, least := make([][]byte, 4), make([]int64, 4)
	var backups sync.WaitGroup
	for i := range files {
		backups.Go(func() { // They compete for the pause, too.
			time.Sleep(time.Duration(i/2+1) * 50 * time.Millisecond)
			var file bytes.Buffer
			least[i] = written.Load()
			if _, err := c.DB(1+i%2).Backup(t.Context(), &file); err != nil {
				t.Error(err)
			}
			files[i] = file.Bytes()
		})
	}
	backups.Wait()
	stop()
	for i, file := range files {
		cells, last := 0, -1
		for cell, err := range openRestored(t, file).Scan(t.Context(), kv.Range{}) {
			must(t, err)
			n, _ := strconv.Atoi(cell.Key)
			cells, last = cells+1, max(last, n)
		}
		if cells != last+1 || int64(cells) < least[i] {
			t.Fatalf("%d cells up to number %d, when %d were written before", cells, last, least[i])
		}
	}
}

func TestARestoreKeepsCellsAndSettingsAndCanGrow(t *testing.T) {
	ctx := t.Context()
	old := bulkCluster(t, 2, func(c *kv.Config) { c.Floor, c.Nests = 2, 5 })
	db := old.DB(0)
	large := make([]byte, kv.MaxValueBytes) // It does not compress, so it is spooled to disk.
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	values := map[string]string{"empty": "", "\xff\x00": "binary", "large": string(large)}
	for key, value := range values {
		put(t, db, key, value)
	}
	values["mortal"] = "m"
	put(t, db, "mortal", "m", kv.TTL(time.Hour))
	var gone kv.Version
	for range 20 {
		gone = put(t, db, "gone", "g")
	}
	must(t, db.Delete(ctx, "gone"))
	file, info := takeBackup(t, dialAddrs(t, old.Addr(1)))

	dir := t.TempDir()
	restored, err := kv.Restore(ctx, filepath.Join(dir, "n1"), bytes.NewReader(file))
	if err != nil || restored != info || info.Cells != len(values) {
		t.Fatalf("restored %+v of %+v: %v", restored, info, err)
	}
	c := kvtest.New(t, kvtest.Options{Nodes: 1, Dir: dir, Hooks: func(_ int, k *kvtest.Hooks) { k.ElectionTicks = bulkTicks }})
	_, err = c.Add(ctx)
	must(t, err)
	awaitHealthy(t, c.DB(1), 2, 2)
	for key, value := range values {
		was, is := wantValue(t, db, key, value), wantValue(t, c.DB(1), key, value)
		if is.Version != was.Version || !is.Expires.Equal(was.Expires) {
			t.Errorf("%q has version %d and expiry %v, and had %d and %v", key, is.Version, is.Expires, was.Version, was.Expires)
		}
	}
	if version := put(t, c.DB(1), "gone", "again"); version <= gone {
		t.Errorf("a deleted key came back at version %d, after %d", version, gone)
	}
	if s := statusFrom(t, c.DB(1)); s.Nests > 2 || s.Cluster == statusFrom(t, db).Cluster {
		t.Errorf("the new cluster is %s, with %d nests", s.Cluster, s.Nests)
	}
	wantClean(t, c.DB(1))
	for i := range old.Len() {
		if spools, _ := filepath.Glob(filepath.Join(old.Dir(i), "spool*")); len(spools) > 0 {
			t.Errorf("left behind: %q", spools)
		}
	}
}

func TestARefusedRestoreLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx, used := t.Context(), t.TempDir()
	db := openDir(t, used)
	openLedger(t, db)
	file, _ := takeBackup(t, db)
	must(t, db.Close())

	altered := bytes.Clone(file)
	altered[len(altered)-1] ^= 1
	parent := t.TempDir()
	for _, bad := range [][]byte{nil, []byte("not a backup"), file[:len(file)/2], file[:len(file)-1], altered} {
		for _, dir := range []string{parent, filepath.Join(parent, "new", "deep")} {
			_, err := kv.Restore(ctx, dir, bytes.NewReader(bad))
			wantErr(t, err, kv.ErrCorrupt)
			if left, err := os.ReadDir(parent); err != nil || len(left) > 0 {
				t.Fatalf("left %v, %v", left, err)
			}
		}
	}

	fresh := t.TempDir()
	_, err := kv.Restore(ctx, fresh, bytes.NewReader(file))
	must(t, err)
	for _, dir := range []string{used, fresh} {
		_, err = kv.Restore(ctx, dir, bytes.NewReader(altered))
		wantErr(t, err, kv.ErrInvalid)
		wantLedgerWhole(t, openDir(t, dir))
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestABackupsWriterHoldsUpNobody(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		openLedger(t, db)
		broken := errors.New("the tape has torn")
		_, err := db.Backup(t.Context(), writerFunc(func([]byte) (int, error) {
			openLedger(t, db)
			return 0, errors.Join(broken, db.Compact(t.Context()))
		}))
		wantErr(t, err, broken)
		if _, info := takeBackup(t, db); info.Cells != ledgerAccounts {
			t.Fatalf("then: %+v", info)
		}
	})
}

func TestABackupWaitsOutTheLossOfAKeeper(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, nil)
	openLedger(t, c.DB(0))
	c.Kill(2)
	file, _ := takeBackup(t, c.DB(0))
	wantLedgerWhole(t, openRestored(t, file))
}

func TestABackupNeedsNoRoomOnTheDisk(t *testing.T) {
	var free atomic.Uint64
	free.Store(1 << 40)
	db := kvtest.New(t, kvtest.Options{Nodes: 1, Hooks: func(_ int, k *kvtest.Hooks) { k.FreeSpace = free.Load }}).DB(0)
	large := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	put(t, db, "large", string(large))
	free.Store(5 << 20)
	file, _ := takeBackup(t, db)
	wantValue(t, openRestored(t, file), "large", string(large))
}

// BenchmarkBackupPause reports the slowest write made during backups.
func BenchmarkBackupPause(b *testing.B) {
	c := kvtest.New(b, kvtest.Options{Nodes: 3})
	var stopped atomic.Bool
	var writers sync.WaitGroup
	slowest := make([]time.Duration, 6)
	for i := range slowest {
		writers.Go(func() {
			for n := 0; !stopped.Load(); n++ {
				start := time.Now()
				err := c.DB(i%3).Update(b.Context(), func(tx *kv.Tx) error {
					return errors.Join(tx.Put(ledgerKey(n%1000*12+i), nil), tx.Put(ledgerKey(n%1000*12+i+6), nil))
				})
				if slowest[i] = max(slowest[i], time.Since(start)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	for b.Loop() {
		time.Sleep(100 * time.Millisecond)
		if _, err := c.DB(0).Backup(b.Context(), io.Discard); err != nil {
			b.Error(err)
		}
	}
	stopped.Store(true)
	writers.Wait()
	b.ReportMetric(float64(slices.Max(slowest))/float64(time.Millisecond), "slowest-write-ms")
}
