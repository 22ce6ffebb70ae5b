package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// contents is a table as a plain map. A key starts with its space.
type contents map[string]string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// mustOpen opens a store, in a new directory unless o names one.
func mustOpen(t testing.TB, o Options) *Store { return mustOpenMapped(t, o, initialMapBytes) }

func mustOpenMapped(t testing.TB, o Options, mapBytes int64) *Store {
	t.Helper()
	if o.Dir == "" {
		o.Dir = filepath.Join(t.TempDir(), "data")
	}
	s, err := open(o, mapBytes)
	check(t, err)
	t.Cleanup(s.Abort)
	return s
}

// bothMappings runs a test with the platform's mapping, and with the small one
// that Windows and 32-bit systems get.
func bothMappings(t *testing.T, test func(t *testing.T, mapBytes int64)) {
	t.Parallel()
	for name, mapBytes := range map[string]int64{"default": initialMapBytes, "remapping": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, mapBytes)
		})
	}
}

func needLargeMapping(t *testing.T) {
	if initialMapBytes == 0 {
		t.Skip("on this platform commits wait for views")
	}
}

func tryInstall(s *Store, nest ident.Nest, m Mark, c contents) (*Table, error) {
	g, err := s.Stage(nest)
	if err != nil {
		return nil, err
	}
	defer g.Discard()
	for k, v := range c {
		if err := g.Put(Space(k[0]), k[1:], []byte(v)); err != nil {
			return nil, err
		}
	}
	tables, err := s.Install(map[*Staging]Mark{g: m})
	if err != nil {
		return nil, err
	}
	return tables[0], nil
}

func install(t testing.TB, s *Store, nest ident.Nest, c contents) *Table {
	t.Helper()
	table, err := tryInstall(s, nest, Mark{Index: 1, Term: 1}, c)
	check(t, err)
	return table
}

func key(i int) string { return fmt.Sprintf("key-%05d", i) }

// numbered returns n records in space 'c', with values of about size bytes.
func numbered(n, size int) contents {
	c := contents{}
	for i := range n {
		c["c"+key(i)] = fmt.Sprintf("value-%05d%*s", i, size, "")
	}
	return c
}

func commit(table *Table) { table.Commit(Mark{Index: table.Mark().Index + 1, Term: 1}) }

func setAll(table *Table, c contents) {
	for k, v := range c {
		table.Set(Space(k[0]), k[1:], []byte(v))
	}
	commit(table)
}

func deleteAll(table *Table, c contents) {
	for k := range c {
		table.Delete(Space(k[0]), k[1:])
	}
	commit(table)
}

func readView(v *View) (contents, error) {
	got, last := contents{}, ""
	err := v.Each(func(space Space, key string, value []byte) error {
		k := string(appendKey(nil, space, key))
		if k <= last {
			return fmt.Errorf("%q came after %q", k, last)
		}
		got[k], last = string(value), k
		return nil
	})
	return got, err
}

func readTable(table *Table) (contents, error) {
	v, err := table.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	return readView(v)
}

func wantContents(t testing.TB, table *Table, want contents) {
	t.Helper()
	got, err := readTable(table)
	check(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("nest %d: its %d records differ from the %d wanted", table.Nest(), len(got), len(want))
	}
}

func readFile(t testing.TB, dir string) []byte {
	t.Helper()
	b, err := os.ReadFile(filepath.Join(dir, fileName))
	check(t, err)
	return b
}

// dirWith returns a new directory whose data file holds b.
func dirWith(t testing.TB, b []byte) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, fileName), b, 0o600))
	return dir
}
