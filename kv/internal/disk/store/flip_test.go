package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A specimen is a closed store whose file a test damages and mends again. Its free
// pages hold older values of the same keys, and another table lies beside nest 0's.
type specimen struct {
	t      *testing.T
	dir    string
	handle *os.File
	file   []byte
	want   contents // Nest 0, which has the even keys.
	keys   []string // Those, and the absent ones between.
	// The pages of nest 0 by depth, and where the directory names its root.
	levels [][]page
	rootAt int
}

// newSpecimen stores records of one size, so that a flipped offset can land on another.
func newSpecimen(t *testing.T, records, recordBytes int) *specimen {
	s := mustOpen(t, Options{})
	m := &specimen{t: t, dir: s.opts.Dir, want: contents{}}
	for i := range 2 * records {
		m.keys = append(m.keys, key(i))
	}
	install(t, s, 1, numbered(40, 200))
	table := install(t, s, 0, nil)
	for round := range 2 {
		for i := range records {
			m.want["c"+key(2*i)] = fmt.Sprintf("%d %-*d", round, recordBytes-len("c"+key(0))-sumBytes-2, i)
		}
		setAll(table, m.want)
		check(t, s.Flush(t.Context()))
	}
	check(t, s.write(s.repeatCommit))
	check(t, s.inspect(func(tx *txn) error {
		m.file = bytes.Clone(tx.mapping)
		directory := int(tx.pageMap.directory * pageBytes)
		m.rootAt = directory + bytes.Index(m.file[directory:], []byte(table.bucket)) + len(table.bucket)
		c := tx.cursor(table.bucket)
		return c.walk(func(p *page) error {
			if len(m.levels) < len(c.path) {
				m.levels = append(m.levels, nil)
			}
			own := *p
			own.data = m.file[p.id*pageBytes:][:len(p.data)]
			m.levels[len(c.path)-1] = append(m.levels[len(c.path)-1], own)
			return nil
		})
	}))
	check(t, s.Close())
	var err error
	m.handle, err = os.OpenFile(filepath.Join(m.dir, fileName), os.O_WRONLY, 0)
	check(t, err)
	t.Cleanup(func() { check(t, m.handle.Close()) })
	return m
}

func (m *specimen) open() *Store {
	s, err := open(Options{Dir: m.dir, ReadOnly: true}, 0)
	check(m.t, err)
	return s
}

func (m *specimen) owns(id uint64) bool {
	return slices.ContainsFunc(slices.Concat(m.levels...), func(p page) bool { return p.id == id })
}

// with runs fn while the file has b at offset at.
func (m *specimen) with(at int, b []byte, fn func()) {
	_, err := m.handle.WriteAt(b, int64(at))
	check(m.t, err)
	fn()
	_, err = m.handle.WriteAt(m.file[at:at+len(b)], int64(at))
	check(m.t, err)
}

// judge fails the test unless each way to read the table is right or gives ErrCorrupt,
// and a scrub finds the damage.
func (m *specimen) judge(table *Table, keys []string, damage string) {
	m.t.Helper()
	rightOrCorrupt := func(what string, right bool, err error) {
		if err == nil && !right || err != nil && !errors.Is(err, fault.ErrCorrupt) {
			m.t.Fatalf("%s: %s is wrong (%v)", damage, what, err)
		}
	}
	table.store.file.Load().roomy.Store(true) // So that all gets share one transaction.
	for _, k := range keys {
		got, ok, err := table.Get('c', k)
		want, stored := m.want["c"+k]
		rightOrCorrupt(k, ok == stored && string(got) == want, err)
	}
	for _, from := range []int{0, len(m.keys) / 4 * 2} {
		next, right := from, true
		err := table.Range('c', m.keys[from][:len(key(0))*min(from, 1)], "", func(k string, v []byte) bool {
			right = right && k == m.keys[next] && string(v) == m.want["c"+k]
			next += 2
			return right
		})
		rightOrCorrupt("the start of a scan", right, nil)
		rightOrCorrupt("the length of a scan", next == len(m.keys), err)
	}
	for _, end := range []int{len(m.keys), len(m.keys) / 4 * 2} {
		next, right := end-2, true
		err := rangeReverse(table, 'c', "", append(slices.Clip(m.keys), "")[end], func(k string, v []byte) bool {
			right = right && k == m.keys[next] && string(v) == m.want["c"+k]
			next -= 2
			return right
		})
		rightOrCorrupt("the start of a reverse scan", right, nil)
		rightOrCorrupt("the length of a reverse scan", next == -2, err)
	}
	got, err := readTable(table)
	rightOrCorrupt("a view", maps.Equal(got, m.want), err)
	if err := scrub(table); !errors.Is(err, fault.ErrCorrupt) {
		m.t.Fatalf("%s: the scrub gave %v", damage, err)
	}
}

func scrub(table *Table) (err error) {
	for s, more := table.Scrub(), true; more && err == nil; {
		_, more, err = s.Step()
	}
	return err
}

// wantUnwritable fails the test if a flush of all keys would be let near the damage.
func (m *specimen) wantUnwritable(s *Store, damage string) {
	m.t.Helper()
	e := bucketChange{bucket: s.Tables()[0].bucket}
	for _, k := range m.keys {
		e.writes = append(e.writes, write{'c', &entry{key: k, state: present}})
	}
	// A damaged size of a page's last value harms only that value.
	if err := s.inspect(e.check); !errors.Is(err, fault.ErrCorrupt) && !IsDamagedValue(scrub(s.Tables()[0])) {
		m.t.Fatalf("%s: the check before a write gave %v", damage, err)
	}
}

func TestEveryFlippedBitOfABranchOrALeafsElementsIsCaught(t *testing.T) {
	t.Parallel()
	m := newSpecimen(t, 120, 128)
	branch, leaves := m.levels[0][0], m.levels[1]
	leaf := leaves[len(leaves)/2]
	_, _, branchEnd := branch.span(branch.count - 1)
	for id, inUse := range map[uint64]int{branch.id: int(branchEnd), leaf.id: headerBytes + leaf.count*elementBytes} {
		for bit := 0; bit < 8*inUse; bit += damageStride {
			at, damage := int(id*pageBytes)+bit/8, fmt.Sprintf("bit %d of page %d", bit, id)
			m.with(at, []byte{m.file[at] ^ 1<<(bit%8)}, func() {
				s := m.open()
				defer s.Abort()
				m.judge(s.Tables()[0], m.keys, damage)
				m.wantUnwritable(s, damage)
			})
		}
	}
}

// A wrong page number may lead to an older copy, up or down a level, or into
// another table, all of which have sound checksums.
func TestPageNumberThatLeadsAnywhereElseIsCaught(t *testing.T) {
	t.Parallel()
	m := newSpecimen(t, 480, 1024)
	if len(m.levels) != 3 {
		t.Fatalf("the tree has %d levels", len(m.levels))
	}
	root, last := m.levels[0][0], m.levels[1][len(m.levels[1])-1]
	pointer := func(p page, i int) int { return int(p.id*pageBytes) + headerBytes + i*elementBytes + 8 }
	keys := slices.Concat(m.keys[:8], m.keys[len(m.keys)-16:])
	for _, at := range []int{m.rootAt, pointer(root, 0), pointer(root, root.count-1), pointer(last, 0)} {
		for id := uint64(1); id <= uint64(len(m.file)/pageBytes); id += damageStride {
			flipped := bits.OnesCount64(id ^ u64(m.file[at:]))
			if flipped == 0 || at == m.rootAt && flipped > 1 && m.owns(id) { // See hasLostRoot.
				continue
			}
			m.with(at, binary.NativeEndian.AppendUint64(nil, id), func() {
				s := m.open()
				defer s.Abort()
				m.judge(s.Tables()[0], keys, fmt.Sprintf("page %d at byte %d", id, at))
			})
		}
	}
}

func TestDamageUnderAnOpenStoreIsCaught(t *testing.T) {
	t.Parallel()
	m := newSpecimen(t, 120, 128)
	s := m.open()
	defer s.Abort()
	table, at := s.Tables()[0], int(m.levels[0][0].id*pageBytes)+headerBytes+elementBytes+8
	for id := range uint64(len(m.file) / pageBytes) {
		check(t, scrub(table))
		check(t, table.Damage())
		if id != u64(m.file[at:]) {
			m.with(at, binary.NativeEndian.AppendUint64(nil, id), func() { m.judge(table, m.keys, fmt.Sprint("page ", id)) })
			wantError(t, table.Damage(), fault.ErrCorrupt)
		}
	}
}

func TestFlushIntoADamagedLeafSparesTheStoreAndOtherTables(t *testing.T) {
	t.Parallel()
	m := newSpecimen(t, 120, 128)
	leaf, before := m.levels[1][2], m.levels[1][1]
	overflow := int(leaf.id*pageBytes) + 12
	for name, tc := range map[string]struct {
		overflow uint32
		change   func(*Table)
	}{
		"huge overflow":  {1 << 30, func(t *Table) { setAll(t, contents{string(leaf.key(1)): "new"}) }},
		"small overflow": {1, func(t *Table) { setAll(t, contents{string(leaf.key(1)): "new"}) }},
		"merge with it": {1 << 30, func(t *Table) {
			for i := range m.levels[1][3].count - 1 {
				deleteAll(t, contents{string(m.levels[1][3].key(i)): ""})
			}
		}},
	} {
		file := bytes.Clone(m.file)
		binary.NativeEndian.PutUint32(file[overflow:], tc.overflow)
		s := mustOpen(t, Options{Dir: dirWith(t, file), Fatal: func(err error) { t.Error(name, err) }})
		table, other := s.Tables()[0], s.Tables()[1]
		wantError(t, table.FetchToWrite('c', string(leaf.key(1)[1:])).Err, fault.ErrCorrupt)
		check(t, table.FetchToWrite('c', string(before.key(1)[1:])).Err)
		durable := table.Durable().Index
		tc.change(table)
		setAll(other, contents{"cnew": "value"})
		wantError(t, s.Flush(t.Context()), fault.ErrCorrupt)
		wantError(t, table.Stuck(), fault.ErrCorrupt)
		if table.Durable().Index != durable || other.Durable().Index != other.Mark().Index || s.buffered.Load() != 0 {
			t.Fatalf("%s: the marks are %v and %v", name, table.Durable(), other.Durable())
		}

		table = install(t, s, 0, m.want)
		check(t, errors.Join(s.Flush(t.Context()), s.Verify(t.Context())))
		if !s.HasDebris() {
			t.Fatalf("%s: the damaged table was deleted", name)
		}
		check(t, errors.Join(s.Compact(t.Context()), s.Verify(t.Context())))
		if wantContents(t, table, m.want); s.HasDebris() {
			t.Fatalf("%s: the damaged table outlived a compaction", name)
		}
	}
}

func TestEitherMetaPageMayBeLost(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, Options{})
	want := numbered(10, 0)
	for _, change := range []func(){
		func() { install(t, s, 0, want) },
		func() { check(t, s.SetMeta("name", []byte("value"))) },
		func() { check(t, s.Compact(t.Context())) },
		func() { want["cnew"] = "new"; setAll(s.Tables()[0], want); check(t, s.Close()) },
	} {
		change()
		var metas [2][]byte
		for lost := range 2 {
			file := readFile(t, s.opts.Dir)
			clear(file[lost*pageBytes:][:pageBytes])
			again := mustOpen(t, Options{Dir: dirWith(t, file)})
			wantContents(t, again.Tables()[0], want)
			metas[lost], _ = again.Meta("name")
		}
		if !bytes.Equal(metas[0], metas[1]) {
			t.Fatalf("the node's record is %q or %q", metas[0], metas[1])
		}
	}
}

// The checks rest on how bbolt lays out its trees, so they must pass every tree that it makes.
func TestSoundTreesPassEveryCheck(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 2))
	s := mustOpen(t, Options{})
	s.file.Load().db.NoSync = true
	table := install(t, s, 0, nil)
	const keys = 1500
	for round := range 300 {
		from, n, stride, remove := r.IntN(keys), 1+r.IntN(1<<r.IntN(12)), 1+r.IntN(3), r.IntN(5) < 3
		for i := range n {
			at := (from + i*stride) % keys
			if k := fmt.Sprintf("%-*s", at%7*150, key(at)); remove != (r.IntN(200) == 0) {
				table.Delete('c', k)
			} else {
				table.Set('c', k, make([]byte, r.IntN(1<<r.IntN(14))))
			}
		}
		commit(table)
		if err := errors.Join(s.Flush(t.Context()), s.Verify(t.Context())); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
	}
	check(t, scrub(table))
}
