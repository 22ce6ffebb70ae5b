package kv_test

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// tamperedNests is the number of homes in the clusters whose tables a test changes.
const tamperedNests = 4

func TestABusyHealthyClusterChecksClean(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 4, nil)
	visitor, err := c.Visit(t.Context(), 1)
	must(t, err)
	openLedger(t, c.DB(0))
	put(t, c.DB(0), "mortal", "m", kv.TTL(time.Hour))
	stop := shuffleLedger(t, c)
	eventually(t, func() error { return unless(wantClean(t, visitor).Trails > 0, "no trail") })
	for _, db := range slices.Repeat([]*kv.DB{c.DB(0), visitor, dialAddrs(t, c.Addr(2))}, 3) {
		if r := wantClean(t, db); r.Cells != ledgerAccounts+1 || r.Replicas < 3*c.Len() {
			t.Fatalf("%+v", r)
		}
	}
	stop()
	c.Kill(3)
	wantDirClean(t, c.Dir(3))
	report, err := c.DB(0).Check(t.Context())
	must(t, err)
	wantMention(t, report.Problems, "n4 was not checked", "floor")
}

// spoil flips a bit wherever a stopped member's file has one of the texts.
func spoil(t *testing.T, dir string, texts ...string) {
	t.Helper()
	path := filepath.Join(dir, "cells.db")
	data, err := os.ReadFile(path)
	must(t, err)
	for _, text := range texts {
		data = bytes.ReplaceAll(data, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
	}
	must(t, os.WriteFile(path, data, 0o600))
}

func TestCheckFindsDamageAndHasItMended(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, func(c *kv.Config) { c.Nests = 1 })
	put(t, c.DB(2), "a", "first precious value")
	put(t, c.DB(2), "b", "sound")
	put(t, c.DB(2), "c", "second precious value")
	wantClean(t, c.DB(0)) // So every replica has them.
	must(t, c.Stop(2))
	spoil(t, c.Dir(2), "first precious", "second precious")

	report, err := kv.CheckDir(t.Context(), c.Dir(2))
	must(t, err)
	wantMention(t, report.Problems, `"a"`, `"c"`)

	must(t, c.Restart(t.Context(), 2))
	report, err = c.DB(0).Check(t.Context())
	must(t, err)
	wantMention(t, report.Problems, "n3, nest 0", `"a"`, "rebuilt")
	eventually(t, func() error {
		report, err := c.DB(0).Check(t.Context())
		return unless(err == nil && len(report.Problems) == 0 && report.Cells == 3, report)
	})
}

// tamper changes a stopped member's tables, with good checksums, as a bug might.
func tamper(t *testing.T, dir string, change func(tables []*store.Table)) {
	t.Helper()
	s, err := store.Open(store.Options{Dir: dir})
	must(t, err)
	change(s.Tables())
	for _, table := range s.Tables() {
		table.Commit(table.Mark())
	}
	must(t, s.Close())
}

func setRecord(t *testing.T, table *store.Table, key string, rec state.Record) {
	t.Helper()
	s, err := state.Load(table, tamperedNests)
	must(t, err)
	must(t, s.Mend(key, rec))
}

func liveRecord(value string, version uint64) state.Record {
	return state.Record{Kind: state.Live, Cell: cell.Cell{Value: []byte(value), Version: version}}
}

func TestCheckFindsReplicasThatDiffer(t *testing.T) {
	t.Parallel()
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests = tamperedNests }})
	version := put(t, c.DB(0), "k", "right")
	wantClean(t, c.DB(0))
	must(t, c.Stop(1))
	tamper(t, c.Dir(1), func(tables []*store.Table) {
		setRecord(t, tables[kvtest.Home("k", tamperedNests)], "k", liveRecord("wrong", uint64(version)))
	})
	must(t, c.Restart(t.Context(), 1))
	report, err := c.DB(0).Check(t.Context())
	must(t, err)
	wantMention(t, report.Problems, "against n2")
}

func TestCheckFindsWhatDoesNotAddUp(t *testing.T) {
	t.Parallel()
	home := ident.Home("k", tamperedNests)
	away := (home + 1) % tamperedNests
	for want, change := range map[string]func(*testing.T, []*store.Table){
		`cells there, at key "k"`: func(t *testing.T, tables []*store.Table) {
			setRecord(t, tables[home], "k", state.Record{Kind: state.Trail, Nest: away})
		},
		"do not match": func(t *testing.T, tables []*store.Table) { setRecord(t, tables[away], "k", liveRecord("twin", 1)) },
		"stray trail": func(t *testing.T, tables []*store.Table) {
			setRecord(t, tables[away], "k", state.Record{Kind: state.Trail, Nest: home})
		},
		`deadlines does not match its cells, at key "k"`: func(_ *testing.T, tables []*store.Table) {
			tables[home].Set(state.Deadlines, state.DeadlineKey(1<<62, "k"), []byte{})
		},
		"index of guests": func(_ *testing.T, tables []*store.Table) { tables[away].Set(state.Guests, "k", []byte{}) },
		"counts 1 cells":  func(_ *testing.T, tables []*store.Table) { tables[home].Delete(state.Records, "k") },
		"a cell has version 9000000000000000": func(_ *testing.T, tables []*store.Table) {
			tables[home].Set(state.Records, "k", liveRecord("v", 9e15).Encode())
		},
	} {
		t.Run(want, func(t *testing.T) {
			dir := t.TempDir()
			db, err := kv.Open(t.Context(), kv.Config{Dir: dir, Nests: tamperedNests})
			must(t, err)
			put(t, db, "k", "v")
			must(t, db.Close())
			tamper(t, dir, func(tables []*store.Table) { change(t, tables) })
			stopped, err := kv.CheckDir(t.Context(), dir)
			must(t, err)
			running, err := openDir(t, dir).Check(t.Context())
			must(t, err)
			wantMention(t, stopped.Problems, want)
			wantMention(t, running.Problems, want)
		})
	}
}

func TestCheckDirReadsTheLogAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := kvtest.New(t, kvtest.Options{Nodes: 1})
	openLedger(t, c.DB(0))
	_, err := kv.CheckDir(t.Context(), c.Dir(0))
	wantErr(t, err, kv.ErrInUse)
	c.Kill(0)

	sums := func() map[string][sha256.Size]byte {
		all := map[string][sha256.Size]byte{}
		eachEntry(t, c.Dir(0), func(path string, _ fs.FileInfo) {
			data, _ := os.ReadFile(path) // A directory has none.
			all[path] = sha256.Sum256(data)
		})
		return all
	}
	before := sums()
	if r := wantDirClean(t, c.Dir(0)); r.Cells != ledgerAccounts || !maps.Equal(before, sums()) {
		t.Fatalf("%+v, or the files have changed", r)
	}
	_, err = kv.CheckDir(t.Context(), t.TempDir())
	wantErr(t, err, kv.ErrInvalid)

	must(t, os.Truncate(filepath.Join(c.Dir(0), "cells.db"), 5000))
	report, err := kv.CheckDir(t.Context(), c.Dir(0))
	must(t, err)
	wantMention(t, report.Problems, "damaged")
}
