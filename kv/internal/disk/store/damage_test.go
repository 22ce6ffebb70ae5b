package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A layout says where a data file has its shared pages, and how many it has in all.
type layout struct{ rootPage, freelistAt, count uint64 }

// sample returns a data file whose nest 0 holds c, each record in one place.
func sample(t testing.TB) (file []byte, c contents, p layout) {
	s := mustOpen(t, Options{})
	c = numbered(500, 60)
	install(t, s, 0, c)
	check(t, s.inspect(func(tx *txn) error {
		p = layout{tx.pageMap.directory, tx.pageMap.freelist, tx.pageCount()}
		return nil
	}))
	check(t, s.Close())
	return readFile(t, s.opts.Dir), c, p
}

// offset finds text in a data file.
func offset(t *testing.T, file []byte, text string) int {
	t.Helper()
	if n := bytes.Count(file, []byte(text)); n != 1 {
		t.Fatalf("the file holds %q %d times", text, n)
	}
	return bytes.Index(file, []byte(text))
}

func pageAt(file []byte, at int) []byte { return file[at/pageBytes*pageBytes:][:pageBytes] }

func count(table *Table, start, end string) (n int, err error) {
	err = table.Range('c', start, end, func(string, []byte) bool { n++; return true })
	return n, err
}

func TestDamagedValueIsNamedAndHealedByOverwriting(t *testing.T) {
	t.Parallel()
	file, c, _ := sample(t)
	file[offset(t, file, "value-00250")] ^= 1
	s := mustOpen(t, Options{Dir: dirWith(t, file)})
	table := s.Tables()[0]
	check(t, s.Compact(t.Context())) // It must not put a good sum on bad data.

	_, _, err := table.Get('c', key(250))
	if wantError(t, err, fault.ErrCorrupt); !strings.Contains(err.Error(), key(250)) {
		t.Errorf("%q does not name the key", err)
	}
	_, err = count(table, "", "")
	wantError(t, err, fault.ErrCorrupt)
	_, err = readTable(table)
	wantError(t, err, fault.ErrCorrupt)

	below, err := count(table, "", key(250))
	check(t, err)
	above, err := count(table, key(250)+"\x00", "")
	check(t, err)
	if below != 250 || above != 249 {
		t.Errorf("the ranges around the damage have %d and %d keys", below, above)
	}
	check(t, table.Range('c', key(249), "", func(string, []byte) bool { return false }))

	c["c"+key(250)] = "healed"
	setAll(table, contents{"c" + key(250): "healed"})
	wantContents(t, table, c)
	check(t, s.Flush(t.Context()))
	wantContents(t, table, c)
}

func TestDamagedKeyIsNeverTakenForAnAbsentOne(t *testing.T) {
	t.Parallel()
	for _, to := range []byte{'a', 'z'} {
		file, c, _ := sample(t)
		file[offset(t, file, "value-00250")-sumBytes-len(key(250))] = to
		s := mustOpen(t, Options{Dir: dirWith(t, file)})
		table := s.Tables()[0]
		for k, want := range c {
			if got, _, err := table.Get('c', k[1:]); string(got) != want && !errors.Is(err, fault.ErrCorrupt) {
				t.Fatalf("Get(%q) = %q, %v", k, got, err)
			}
		}
		_, err := count(table, key(200), key(300))
		wantError(t, err, fault.ErrCorrupt)
		_, err = count(table, key(0), key(100))
		check(t, err)
		wantError(t, s.Verify(t.Context()), fault.ErrCorrupt)
		wantError(t, s.Compact(t.Context()), fault.ErrCorrupt)
	}
}

func openWithBadPage(t *testing.T, fatal func(error)) (*Store, contents) {
	file, c, _ := sample(t)
	clear(pageAt(file, offset(t, file, "value-00250")))
	return mustOpen(t, Options{Dir: dirWith(t, file), Fatal: fatal}), c
}

func TestTableWithABadPageCanBeReplaced(t *testing.T) {
	t.Parallel()
	s, c := openWithBadPage(t, func(err error) { t.Error(err) })
	_, _, err := s.Tables()[0].Get('c', key(250))
	wantError(t, err, fault.ErrCorrupt)
	_, _, err = s.Tables()[0].Get('c', key(10))
	check(t, err)
	wantError(t, s.Verify(t.Context()), fault.ErrCorrupt)
	wantError(t, s.Compact(t.Context()), fault.ErrCorrupt)

	wantContents(t, install(t, s, 0, c), c)
	check(t, s.Close())
	s = mustOpen(t, s.opts)
	check(t, s.Compact(t.Context()))
	check(t, s.Verify(t.Context()))
	wantContents(t, s.Tables()[0], c)
}

func TestCommitThatMeetsABadSharedPageStopsTheStoreOnce(t *testing.T) {
	t.Parallel()
	fatal := make(chan error, 8)
	file, _, p := sample(t)
	s := mustOpen(t, Options{Dir: dirWith(t, file), Fatal: func(err error) { fatal <- err }})
	_, err := s.file.Load().handle.WriteAt([]byte{0x40, 0, 0, 0x40}, int64(p.freelistAt*pageBytes+12))
	check(t, err)
	setAll(s.Tables()[0], contents{"c" + key(250): "new"})
	wantError(t, s.Flush(t.Context()), fault.ErrCorrupt)
	wantError(t, s.SetMeta("a", nil), fault.ErrCorrupt)
	wantError(t, s.Close(), fault.ErrCorrupt)
	if wantError(t, <-fatal, fault.ErrCorrupt); len(fatal) > 0 {
		t.Error("Fatal was called again")
	}
}

func TestOpenRefusesDamageAndChangesNothing(t *testing.T) {
	t.Parallel()
	good, _, p := sample(t)
	freelist := int(p.freelistAt * pageBytes)
	put16, put64 := binary.NativeEndian.PutUint16, binary.NativeEndian.PutUint64
	for name, damage := range map[string]func(b []byte) []byte{
		"empty":           func(b []byte) []byte { return nil },
		"cut to a page":   func(b []byte) []byte { return b[:pageBytes] },
		"cut in the data": func(b []byte) []byte { return b[:(p.count-2)*pageBytes] },
		"not bbolt":       func(b []byte) []byte { return bytes.Repeat([]byte("text\n"), 9000) },
		"both headers":    func(b []byte) []byte { clear(b[:2*pageBytes]); return b },
		"root":            func(b []byte) []byte { clear(pageAt(b, int(p.rootPage*pageBytes))); return b },
		"freelist zeroed": func(b []byte) []byte { clear(pageAt(b, freelist)); return b },
		"freelist entry":  func(b []byte) []byte { put64(b[freelist+headerBytes:], 1<<40); return b },
		"freelist length": func(b []byte) []byte {
			put16(b[freelist+10:], 0xffff)
			put64(b[freelist+headerBytes:], 1<<40)
			return b
		},
		"list of tables shortened": func(b []byte) []byte {
			root := pageAt(b, int(p.rootPage*pageBytes))
			put16(root[offset(t, root, nodeBucket)+len(nodeBucket)+headerBytes+10:], 0)
			return b
		},
	} {
		file := damage(bytes.Clone(good))
		dir := dirWith(t, file)
		for range 2 { // The second try shows that the first let go of the locks.
			if _, err := Open(Options{Dir: dir}); !errors.Is(err, fault.ErrCorrupt) {
				t.Fatalf("%s: got %v", name, err)
			}
		}
		wantUntouched(t, dir, file)
	}
}

func wantUntouched(t *testing.T, dir string, file []byte) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	if len(entries) != 1 || !bytes.Equal(readFile(t, dir), file) {
		t.Fatalf("the directory was changed; it holds %v", entries)
	}
}

func TestOpenRefusesAnotherProgramsFileAndAnUnknownFormat(t *testing.T) {
	t.Parallel()
	for bucket, advice := range map[string]string{"theirs": "not PogoKV's", formatBucket: `format "3"`} {
		dir := t.TempDir()
		db, err := bbolt.Open(filepath.Join(dir, fileName), 0o600, &bbolt.Options{NoFreelistSync: true})
		check(t, err)
		check(t, db.Update(func(tx *bbolt.Tx) error {
			b, err := tx.CreateBucket([]byte(bucket))
			check(t, err)
			return b.Put([]byte(formatKey), []byte("3"))
		}))
		check(t, db.Close())
		file := readFile(t, dir)
		_, err = Open(Options{Dir: dir})
		if wantError(t, err, fault.ErrInvalid); !strings.Contains(err.Error(), advice) {
			t.Errorf("%q lacks %q", err, advice)
		}
		wantUntouched(t, dir, file)
	}
}

func TestLogWithoutDataIsNotTakenForANewDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "log"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "log", "1"), []byte("x"), 0o600))
	_, err := Open(Options{Dir: dir})
	if wantError(t, err, fault.ErrCorrupt); !strings.Contains(err.Error(), "restore a backup") {
		t.Errorf("%q has no remedy", err)
	}
	_, err = os.Stat(filepath.Join(dir, fileName))
	wantError(t, err, os.ErrNotExist)
}

func TestFileCutWhileOpenGivesErrorsRatherThanFaults(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut")
	}
	for _, pages := range []int64{0, 4} {
		file, _, _ := sample(t)
		s := mustOpen(t, Options{Dir: dirWith(t, file)})
		table := s.Tables()[0]
		_, _, err := table.Get('c', key(1))
		check(t, err)
		check(t, os.Truncate(s.path(fileName), pages*pageBytes))

		_, _, err = table.Get('c', key(250))
		wantError(t, err, fault.ErrCorrupt)
		_, err = readTable(table)
		wantError(t, err, fault.ErrCorrupt)
		wantError(t, s.Verify(t.Context()), fault.ErrCorrupt)
		setAll(table, contents{"ca": "b"})
		wantError(t, s.Close(), fault.ErrCorrupt)
		_, err = Open(s.opts)
		wantError(t, err, fault.ErrCorrupt)
	}
}

func TestCallbackPanicIsNotMistakenForDamage(t *testing.T) {
	t.Parallel()
	table := install(t, mustOpen(t, Options{}), 0, numbered(1, 0))
	defer func() {
		if r := recover(); r != "bug" {
			t.Errorf("recovered %v", r)
		}
	}()
	check(t, table.Range('c', "", "", func(string, []byte) bool { panic("bug") }))
}

// A damaged file is refused, or fails Verify or a read, or is read correctly.
func FuzzDamagedFile(f *testing.F) {
	good, want, p := sample(f)
	good = good[:p.count*pageBytes]
	for _, page := range []uint64{p.rootPage, p.freelistAt, p.count / 2} {
		for _, at := range []uint64{0, 8, 10, 12, 16, 20, 24, 28, 70, 1000} {
			f.Add(uint32((page-2)*pageBytes+at), []byte{1})
		}
	}
	f.Fuzz(func(t *testing.T, at uint32, flips []byte) {
		file := bytes.Clone(good)
		body := file[2*pageBytes:] // bbolt answers a bad header with the commit before.
		for i, b := range flips {
			body[(uint64(at)+uint64(i))%uint64(len(body))] ^= b
		}
		err := func() error {
			s, err := Open(Options{Dir: dirWith(t, file), ReadOnly: true})
			if err != nil {
				return err
			}
			defer s.Abort()
			if err := s.Verify(t.Context()); err != nil {
				return err
			}
			got, err := readTable(s.Tables()[0])
			if err == nil && !maps.Equal(got, want) {
				return fmt.Errorf("read %d records, not all of them right", len(got))
			}
			return err
		}()
		if err != nil && !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, fault.ErrInvalid) {
			t.Fatal(err)
		}
	})
}

func FuzzParseCatalog(f *testing.F) {
	f.Add(catalogKey(7), catalogValue(300, markAt(99)))
	f.Add("", []byte{1, 2, 3, 0xff})
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		nest, id, mark, err := parseCatalog(key, value)
		if err != nil {
			wantError(t, err, fault.ErrCorrupt)
			return
		}
		_, id2, mark2, err := parseCatalog(key, catalogValue(id, mark))
		if err != nil || catalogKey(nest) != key || id2 != id || fmt.Sprint(mark2) != fmt.Sprint(mark) {
			t.Fatalf("%q, %x does not survive a round trip: %v", key, value, err)
		}
	})
}
