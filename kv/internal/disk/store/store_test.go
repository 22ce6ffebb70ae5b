package store

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Directories written by earlier versions must stay readable.
func TestTheFormatIsPinned(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	_, err := tryInstall(s, 258, Mark{Index: 300, Term: 2, Config: []byte{9}}, contents{"123456789": "", "ck": "v"})
	check(t, err)
	check(t, s.SetMeta("id", []byte{7}))
	var got strings.Builder
	check(t, s.file.Load().view(func(tx *txn) error {
		return tx.ForEach(func(name []byte, b *bbolt.Bucket) error {
			return b.ForEach(func(k, v []byte) error {
				_, err := fmt.Fprintf(&got, "%x %q %x\n", name, k, v)
				return err
			})
		})
	}))
	const want = `6e6f6465 "mid" edfdaaa2c52a0f4107
6e6f6465 "t\x01\x02" 5aa0e9a796ce8fcf01ac02020109
706f676f6b76 "format" 32
740000000000000001 "123456789" e3069283e3069283
740000000000000001 "ck" bd55c214d23de50676
`
	if got.String() != want {
		t.Errorf("the file holds\n%s", &got)
	}
}

func TestDirectoryIsPrivateAndLockedEvenAcrossCompaction(t *testing.T) {
	bothMappings(t, func(t *testing.T, mapBytes int64) {
		s := mustOpenMapped(t, Options{}, mapBytes)
		check(t, s.Compact(t.Context()))
		for _, readOnly := range []bool{false, true} {
			_, err := Open(Options{Dir: s.opts.Dir, ReadOnly: readOnly})
			if wantError(t, err, fault.ErrInUse); !strings.Contains(err.Error(), s.opts.Dir) {
				t.Errorf("%q does not name the directory", err)
			}
		}
		for _, path := range []string{s.opts.Dir, s.path(fileName)} {
			info, err := os.Stat(path)
			if check(t, err); runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
		}
	})
}

func TestReadOnlyStoreChangesNothing(t *testing.T) {
	t.Parallel()
	file, c, _ := sample(t)
	s := mustOpen(t, Options{Dir: dirWith(t, file), ReadOnly: true})
	c["cnew"] = "in memory"
	setAll(s.Tables()[0], c)
	wantContents(t, s.Tables()[0], c)
	check(t, s.Verify(t.Context()))
	wantError(t, s.Flush(t.Context()), fault.ErrInvalid)
	wantError(t, s.Compact(t.Context()), fault.ErrInvalid)
	wantError(t, s.SetMeta("a", nil), fault.ErrInvalid)
	check(t, s.Close())
	wantUntouched(t, s.opts.Dir, file)

	_, err := Open(Options{Dir: filepath.Join(s.opts.Dir, "absent"), ReadOnly: true})
	wantError(t, err, os.ErrNotExist)
}

func TestCommitBecomesDurableUnasked(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	table := install(t, s, 0, nil)
	commit(table)
	eventually(t, "it is durable", func() bool { return table.Durable().Index == 2 })
	<-s.Flushed()
}

func TestReadsAndWritesGoOnDuringAFlushUntilTheBufferIsFull(t *testing.T) {
	t.Parallel()
	flushing, resume := make(chan struct{}, 1), make(chan struct{})
	s := mustOpen(t, Options{Hooks: &hooks.Hooks{FlushBytes: 32 << 10, Point: func(name string) error {
		if name == "flush/before-commit" {
			signal(flushing)
			<-resume
		}
		return nil
	}}})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	want, frozen, active := numbered(500, 1), numbered(100, 200), numbered(50, 600)
	table := install(t, s, 0, want)
	setAll(table, frozen)
	<-flushing
	if s.Full() {
		t.Error("full too early")
	}
	setAll(table, active)
	maps.Copy(want, frozen)
	maps.Copy(want, active)
	wantContents(t, table, want)
	for k, v := range want {
		if got, _, err := table.Get('c', k[1:]); string(got) != v {
			t.Fatalf("Get(%q) = %q, %v", k, got, err)
		}
	}
	if !s.Full() || table.Durable().Index != 1 {
		t.Errorf("Full is %v and %d is durable while the flush is stuck", s.Full(), table.Durable().Index)
	}
	release()
	for s.Full() {
		<-s.Flushed()
	}
}

func TestReadsAllocateOnlyAValueFromTheFile(t *testing.T) {
	needLargeMapping(t)
	table := install(t, mustOpen(t, Options{}), 0, numbered(1000, 50))
	table.Set('c', "buffered", []byte("x"))
	for key, want := range map[string]float64{"buffered": 0, "key-00500x": 0, "key-00500": 1} {
		if got := testing.AllocsPerRun(100, func() { _, _, _ = table.Get('c', key) }); got > want {
			t.Errorf("Get(%q) allocates %v times", key, got)
		}
	}
}

func TestLargestRecordIsStoredAndALargerOneRefused(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	c := contents{"c" + strings.Repeat("k", maxKeyBytes): strings.Repeat("v", maxValueBytes)}
	wantContents(t, install(t, s, 0, c), c)
	_, err := tryInstall(s, 0, Mark{}, contents{"c" + strings.Repeat("k", maxKeyBytes+1): ""})
	wantError(t, err, fault.ErrTooLarge)
	check(t, s.Verify(t.Context()))
}

func commits(t *testing.T, s *Store) (id int) {
	check(t, s.file.Load().view(func(tx *txn) error { id = tx.ID(); return nil }))
	return id
}

func TestTablesShareACommitOnlyWithinItsBound(t *testing.T) {
	t.Parallel()
	for writes, want := range map[int]int{maxCommitWrites / 2: 1, maxCommitWrites/2 + 1: 2, maxCommitWrites + 1: 2} {
		s := mustOpen(t, Options{Hooks: &hooks.Hooks{FreeSpace: func() uint64 { return 1 << 40 }}})
		a, b, c := install(t, s, 0, nil), install(t, s, 1, nil), numbered(writes, 1)
		before := commits(t, s)
		s.writeMu.Lock() // No flush may see one table without the other.
		setAll(a, c)
		setAll(b, c)
		s.writeMu.Unlock()
		check(t, s.Flush(t.Context()))
		if got := commits(t, s) - before; got != want || a.Durable().Index != 2 || b.Durable().Index != 2 {
			t.Errorf("two tables of %d writes took %d commits, and are durable at %v and %v", writes, got, a.Durable(), b.Durable())
		}
	}
}

func TestManySmallTablesAreInstalledInOneCommit(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	before, marks := commits(t, s), map[*Staging]Mark{}
	for nest := range ident.Nest(17) {
		g, err := s.Stage(nest - 1)
		check(t, err)
		check(t, g.Put('c', "k", nil))
		marks[g] = Mark{Index: 1}
	}
	tables, err := s.Install(marks)
	check(t, err)
	// The second commit only fills bbolt's other meta page.
	if n := commits(t, s) - before; n != 2 || len(tables) != 17 || tables[16].Nest() != ident.Registry {
		t.Errorf("%d commits made %d tables", n, len(tables))
	}
	_, err = s.Install(marks)
	wantError(t, err, fault.ErrInvalid)
}

func TestReplacedTableIsDeadAndCannotHarmItsSuccessor(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	old, c := install(t, s, 0, nil), numbered(3, 0)
	setAll(old, contents{"cbefore": ""})
	table := install(t, s, 0, c)
	setAll(old, contents{"cafter": ""})
	_, _, err := old.Get('c', "before")
	wantError(t, err, fault.ErrClosed)
	check(t, s.Drop(old))
	check(t, s.Flush(t.Context()))
	wantContents(t, table, c)
	if n := s.buffered.Load(); n != 0 {
		t.Errorf("%d bytes are still charged to the buffer", n)
	}
}

func TestViewOutlivesCompactionAndItsTable(t *testing.T) {
	t.Parallel()
	needLargeMapping(t)
	s, c := mustOpen(t, Options{}), numbered(2000, 300)
	table := install(t, s, 0, c)
	v, err := table.View()
	check(t, err)
	defer v.Close()
	deleteAll(table, c)
	check(t, s.Compact(t.Context()))
	check(t, s.Drop(table))
	if got, err := readView(v); err != nil || !maps.Equal(got, c) {
		t.Fatalf("read %d records, %v", len(got), err)
	}
}

func TestCloseEndsAViewThatIsBeingRead(t *testing.T) {
	bothMappings(t, func(t *testing.T, mapBytes int64) {
		s := mustOpenMapped(t, Options{}, mapBytes)
		table := install(t, s, 0, numbered(2000, 300))
		v, err := table.View()
		check(t, err)
		defer v.Close()
		c := numbered(2000, 900)
		setAll(table, c)
		wantError(t, v.Each(func(Space, string, []byte) error { return s.Close() }), fault.ErrClosed)
		_, err = table.View()
		wantError(t, err, fault.ErrClosed)
		wantError(t, s.Compact(t.Context()), fault.ErrClosed)
		wantContents(t, mustOpen(t, s.opts).Tables()[0], c)
	})
}

func TestOpenViewNeverBlocksAnotherBehindARemap(t *testing.T) {
	t.Parallel()
	s := mustOpenMapped(t, Options{}, 0)
	table, c := install(t, s, 0, nil), numbered(2000, 900)
	v, err := table.View()
	check(t, err)
	setAll(table, c)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	wantError(t, s.Flush(ctx), context.DeadlineExceeded)
	wantContents(t, table, c)
	v.Close()
	check(t, s.Flush(t.Context()))
}

func TestDiskUseLevelsOffAndCompactionGivesItBack(t *testing.T) {
	t.Parallel()
	s, c := mustOpen(t, Options{}), numbered(2000, 1000)
	table, idle := install(t, s, 0, nil), install(t, s, 1, nil)
	var first Usage
	for round := range 6 {
		_, _, err := idle.Get('c', "") // Its read transaction must not keep pages.
		check(t, err)
		setAll(table, c)
		check(t, s.Flush(t.Context()))
		deleteAll(table, c)
		check(t, s.Flush(t.Context()))
		if round == 0 {
			first = s.Usage()
		}
	}
	if u := s.Usage(); u.FileBytes > first.FileBytes*5/4 || u.FreeBytes < u.FileBytes*9/10 {
		t.Errorf("usage went from %+v to %+v", first, u)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, s.Compact(ctx), context.Canceled)
	check(t, s.Compact(t.Context()))
	if n := len(readFile(t, s.opts.Dir)); n > 256<<10 || uint64(n) != s.Usage().FileBytes {
		t.Errorf("the file has %d bytes, and usage is %+v", n, s.Usage())
	}
	wantTidy(t, s)
}

func TestDeletingEndsLowOnSpace(t *testing.T) {
	t.Parallel()
	const disk = 10 << 20
	dir := t.TempDir()
	var others atomic.Int64
	s := mustOpen(t, Options{Dir: dir, Hooks: &hooks.Hooks{FreeSpace: func() uint64 {
		info, err := os.Stat(filepath.Join(dir, fileName))
		if err != nil {
			return disk
		}
		return uint64(max(0, disk-info.Size()-others.Load()))
	}}})
	table, written := install(t, s, 0, nil), contents{}
	for low := false; !low; low = s.LowOnSpace() {
		for !s.LowOnSpace() {
			k, v := "c"+key(len(written)), strings.Repeat("v", 20_000)
			written[k] = v
			setAll(table, contents{k: v})
		}
		check(t, s.Flush(t.Context()))
	}
	if u := s.Usage(); u.FileBytes < disk/2 || u.FileBytes > disk*3/4 {
		t.Errorf("it stopped at %+v", u)
	}
	wantError(t, s.Compact(t.Context()), fault.ErrNoSpace)
	_, err := tryInstall(s, 1, Mark{}, written)
	wantError(t, err, fault.ErrNoSpace)

	deleteAll(table, written)
	check(t, s.Flush(t.Context()))
	if s.LowOnSpace() {
		t.Errorf("still low on space with %+v", s.Usage())
	}
	if buffer := 2 * s.flushAt.Load(); buffer > max(s.diskFree.Load()/4, 2*minFlushBytes) {
		t.Errorf("the log may grow by %d bytes unmeasured, with %d free", buffer, s.diskFree.Load())
	}
	others.Store(disk)
	eventually(t, "it notices that others have filled the disk", s.LowOnSpace)
}
