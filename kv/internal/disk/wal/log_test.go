package wal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
)

var first = Replica{Nest: 3, ID: 7}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, k *hooks.Hooks) (*Log, States) {
	t.Helper()
	l, states, err := Open(dir, minSegmentBytes, k)
	must(t, err)
	t.Cleanup(l.Abort)
	return l, states
}

func entry(index, term uint64, data []byte) *pb.Entry {
	return &pb.Entry{Index: &index, Term: &term, Data: data}
}

func one(index uint64, size int) []Record {
	e := entry(index, 1, bytes.Repeat([]byte{byte(index%250) + 1}, size))
	return []Record{{Replica: first, Term: 1, Whole: index == 1, Entries: []*pb.Entry{e}}}
}

func last(s States) uint64 {
	if s[first] == nil {
		return 0
	}
	return s[first].BaseIndex + uint64(len(s[first].Entries))
}

// settle waits until the next segment, if one is being made, is ready.
func (l *Log) settle() {
	if l.spare != nil {
		l.spare <- <-l.spare
	}
}

// fill writes n entries of 500 bytes, one to a batch, and returns the segments.
func fill(t testing.TB, dir string, n uint64) []string {
	l, _ := open(t, dir, &hooks.Hooks{})
	for i := range n {
		must(t, l.Append(one(i+1, 500)))
		l.settle()
	}
	l.Abort()
	files, err := filepath.Glob(filepath.Join(dir, "*.log"))
	must(t, err)
	return files
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func flipIn(index byte) func([]byte) []byte {
	return func(b []byte) []byte {
		b[bytes.Index(b, bytes.Repeat([]byte{index + 1}, 100))] ^= 1
		return b
	}
}

// unmark removes the end mark, which a batch that was never synced does not have.
func unmark(b []byte) []byte {
	c, _ := parseSegment(b)
	clear(b[c.end:][:headerSize])
	return b
}

func tearIn(index byte) func([]byte) []byte {
	return func(b []byte) []byte { return flipIn(index)(unmark(b)) }
}

func TestReplayKeepsReplicasApartAndReplacesSuffixes(t *testing.T) {
	dir := t.TempDir()
	l, _ := open(t, dir, &hooks.Hooks{})
	reborn, headless := Replica{3, 8}, Replica{4, 7}
	must(t, l.Append([]Record{
		{Replica: first, Term: 1, Whole: true, BaseIndex: 4, BaseTerm: 1, Entries: []*pb.Entry{entry(5, 1, []byte("a")), entry(6, 1, nil), entry(7, 1, nil)}},
		{Replica: headless, Term: 9, Entries: []*pb.Entry{entry(50, 9, nil)}},
		{Replica: reborn, Term: 5, Whole: true, BaseIndex: 20, BaseTerm: 5},
	}))
	must(t, l.Append([]Record{{Replica: first, Term: 2, Vote: 11, Commit: 5, Entries: []*pb.Entry{entry(6, 2, []byte("b"))}}}))
	must(t, l.Close(nil))
	_, states := open(t, dir, &hooks.Hooks{})
	s := states[first]
	if len(states) != 2 || len(states[reborn].Entries) != 0 || s.Term != 2 || s.Vote != 11 || s.Commit != 5 ||
		len(s.Entries) != 2 || string(s.Entries[0].Data) != "a" || s.Entries[1].GetTerm() != 2 {
		t.Fatalf("replayed %+v among %d replicas", s, len(states))
	}
}

func TestPowerLossAtAnyPointLosesNothingSynced(t *testing.T) {
	for seed, point := range []string{"log/before-write", "log/before-sync", "log/after-sync", "log/before-rotate", "log/before-cut"} {
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			dir, random, crash := t.TempDir(), rand.New(rand.NewPCG(uint64(seed), 1)), errors.New("crash")
			var synced uint64
			for range 12 {
				fuse := random.IntN(8)
				disk := faulty.Tearing(random.Uint64())
				h := &hooks.Hooks{Disk: disk, Point: func(name string) error {
					if name == point {
						if fuse--; fuse < 0 {
							return crash
						}
					}
					return nil
				}}
				disk.BeforeSync = func() error { return h.At("log/before-sync") }
				l, states := open(t, dir, h)
				l.Poll(random.IntN(2) == 0)
				if got := last(states); got != synced && got != synced+1 {
					t.Fatalf("the log ends at %d after %d was synced", got, synced)
				}
				synced = last(states)
				var err error
				for err == nil {
					if l.settle(); l.WantsCut() {
						err = l.Cut([]Record{{Replica: first, Term: 1, Whole: true, BaseIndex: synced, BaseTerm: 1}})
					} else if err = l.Append(one(synced+1, random.IntN(5000))); err == nil {
						synced++
					}
				}
				if !errors.Is(err, crash) {
					t.Fatal(err)
				}
				l.Abort()
			}
		})
	}
}

func TestTornLastBatchIsDroppedAndOverwritten(t *testing.T) {
	dir := t.TempDir()
	edit(t, fill(t, dir, 3)[0], tearIn(3))
	l, states := open(t, dir, &hooks.Hooks{})
	if last(states) != 2 {
		t.Fatalf("the log ends at %d, want 2", last(states))
	}
	must(t, l.Append(one(3, 10)))
	l.Abort()
	if _, states = open(t, dir, &hooks.Hooks{}); last(states) != 3 || len(states[first].Entries[2].Data) != 10 {
		t.Fatalf("replayed %+v", states[first])
	}
}

func TestDamageBeforeTheLastBatchIsRefusedUntouched(t *testing.T) {
	for name, damage := range map[string]func(t *testing.T, files []string){
		"first batch":           func(t *testing.T, f []string) { edit(t, f[0], flipIn(1)) },
		"end of an old segment": func(t *testing.T, f []string) { edit(t, f[0], flipIn(7)) },
		"last batch but one":    func(t *testing.T, f []string) { edit(t, f[2], flipIn(17)) },
		"zeroed batch header":   func(t *testing.T, f []string) { edit(t, f[2], func(b []byte) []byte { clear(b[32:64]); return b }) },
		"segment header":        func(t *testing.T, f []string) { edit(t, f[2], func(b []byte) []byte { b[9] ^= 1; return b }) },
		"cut file":              func(t *testing.T, f []string) { must(t, os.Truncate(f[2], 600)) },
		"missing first":         func(t *testing.T, f []string) { must(t, os.Remove(f[0])) },
		"missing middle":        func(t *testing.T, f []string) { must(t, os.Remove(f[1])) },
		"last batch after a clean close": func(t *testing.T, f []string) {
			dir := filepath.Dir(f[0])
			l, _ := open(t, dir, &hooks.Hooks{})
			must(t, l.Close(one(1, 500)))
			edit(t, l.path(l.oldest), flipIn(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			damage(t, fill(t, dir, 18))
			for range 2 {
				_, _, err := Open(dir, minSegmentBytes, &hooks.Hooks{})
				if !errors.Is(err, fault.ErrCorrupt) || !strings.Contains(err.Error(), "restore a backup") {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}

func TestStoredCopyOfALogDoesNotPoseAsBatches(t *testing.T) {
	copied, err := os.ReadFile(fill(t, t.TempDir(), 3)[0])
	must(t, err)
	for shift := range alignment {
		dir := t.TempDir()
		l, _ := open(t, dir, &hooks.Hooks{})
		records := one(1, 200+shift)
		records[0].Entries[0].Data = append(records[0].Entries[0].Data, copied[:2000]...)
		must(t, l.Append(records))
		l.Abort()
		edit(t, l.path(1), tearIn(1))
		if _, states := open(t, dir, &hooks.Hooks{}); last(states) != 0 {
			t.Fatal("a torn batch was replayed")
		}
	}
}

func TestChanceChecksumInATornBatchIsNotTakenForALaterOne(t *testing.T) {
	for sequence, torn := range map[uint64]bool{1: true, 4: false, 1000: true} {
		dir := t.TempDir()
		edit(t, fill(t, dir, 3)[0], func(b []byte) []byte {
			at := aligned(bytes.Index(unmark(b), bytes.Repeat([]byte{4}, 100)) + headerSize)
			batch{sequence: sequence, oldest: 1}.putHeader(b[at:], segmentSeal{version, le.Uint64(b[8:])}, at)
			return b
		})
		if states, err := Read(dir); torn != (err == nil) || torn && last(states) != 2 {
			t.Errorf("with a header numbered %d in the third batch, the log ends at %d: %v", sequence, last(states), err)
		}
	}
}

func TestFullDiskStopsTheLogAndItReopens(t *testing.T) {
	dir, disk := t.TempDir(), faulty.Tearing(1)
	l, _ := open(t, dir, &hooks.Hooks{Disk: disk})
	must(t, l.Append(one(1, 100)))
	disk.Fail(syscall.ENOSPC)
	for range 2 {
		if err := l.Append(one(2, 3000)); !errors.Is(err, fault.ErrNoSpace) {
			t.Fatalf("got %v", err)
		}
		disk.Fail(nil)
	}
	l.Abort()
	if _, states := open(t, dir, &hooks.Hooks{}); last(states) < 1 {
		t.Fatal("a synced entry was lost")
	}
}

func TestDiskUseLevelsOff(t *testing.T) {
	dir := t.TempDir()
	l, _ := open(t, dir, &hooks.Hooks{Disk: new(faulty.Disk)})
	for i := range uint64(300) {
		must(t, l.Append(one(i+1, 500)))
		if l.settle(); l.WantsCut() {
			must(t, l.Cut([]Record{{Replica: first, Whole: true, BaseIndex: i + 1}}))
		}
		if numbers, _ := l.list(); len(numbers) > segmentsPerCut+3 || l.Bytes() > (segmentsPerCut+2)*minSegmentBytes {
			t.Fatalf("%d segments of %d bytes in all", len(numbers), l.Bytes())
		}
	}
}

const pinnedVersion2 = "506f676f57414c02efcdab0000000000600000000000000000000000a05d0f1d" +
	"eecdab000000000001000000efcdab001800000000000000cf95eebbe5d3577f" +
	"03070207050104010105020003616e740307ac02000000000000000000000000"

const pinnedVersion1 = "506f676f57414c01efcdab000000000060000000000000000000000097db110a" +
	"010000000000000001000000000000001800000000000000cf95eebbebc25304" +
	"03070207050104010105020003616e740307ac02000000000000000000000000"

func sampleSegment(version byte) []byte {
	var w codec.Writer
	for _, rec := range []Record{
		{Replica: first, Term: 2, Vote: 7, Commit: 5, Whole: true, BaseIndex: 4, BaseTerm: 1, Entries: []*pb.Entry{entry(5, 2, []byte("ant"))}},
		{Replica: first, Term: 300},
	} {
		rec.write(&w)
	}
	header, s := make([]byte, headerSize), segmentSeal{version, 0xabcdef}
	batch{1, 1, w.B}.putHeader(header, s, headerSize)
	return slices.Concat(segmentHeader(s, 96), header, w.B, make([]byte, 32-len(w.B)))
}

func TestFormatIsPinned(t *testing.T) {
	for i, pinned := range [version]string{pinnedVersion1, pinnedVersion2} {
		if got := hex.EncodeToString(sampleSegment(byte(i + 1))); got != pinned {
			t.Errorf("format %d has changed, so old directories would be misread:\n%s", i+1, got)
		}
	}
}

func TestLogOfVersion1GoesOnInVersion2(t *testing.T) {
	f := folder{t.TempDir(), vfs.OS{}}
	old := make([]byte, 1<<10)
	copy(old, sampleSegment(1))
	must(t, os.WriteFile(f.path(1), old, 0o600))
	for end := uint64(5); end < 20; end++ {
		l, states := open(t, f.dir, &hooks.Hooks{})
		if last(states) != end {
			t.Fatalf("the log ends at %d, not %d", last(states), end)
		}
		must(t, l.Append(nil)) // This starts on the next segment, once it is time.
		l.settle()
		must(t, l.Append(one(end+1, 100)))
		if l.Abort(); end == 5 && l.current().version != 1 || end == 19 && l.current().version != 2 {
			t.Fatalf("entry %d went to a segment of version %d", end+1, l.current().version)
		}
	}
}

func FuzzSegment(f *testing.F) {
	f.Add(sampleSegment(1))
	f.Add(sampleSegment(2))
	f.Add(segmentHeader(segmentSeal{version, 1}, headerSize))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseSegment(data); err == nil && c.tornEnd < c.end {
			t.Fatalf("torn bytes end at %d, before %d", c.tornEnd, c.end)
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(sampleSegment(version)[2*headerSize:][:24])
	f.Fuzz(func(t *testing.T, body []byte) {
		states := States{}
		if states.replay(body) != nil {
			return
		}
		for _, s := range states {
			for i, e := range s.Entries {
				if e.GetIndex() != s.BaseIndex+1+uint64(i) {
					t.Fatalf("a gap in %v", s)
				}
			}
		}
	})
}
