package wal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
)

// step appends the entry after last, or cuts the log. It returns the last entry.
func (l *Log) step(last uint64, size int) (uint64, error) {
	if l.settle(); l.WantsCut() {
		return last, l.Cut([]Record{{Replica: first, Term: 1, Whole: true, BaseIndex: last, BaseTerm: 1}})
	}
	if err := l.Append(one(last+1, size)); err != nil {
		return last, err
	}
	return last + 1, nil
}

// inUsedSegment reports whether old batches lie beyond the end of the log.
func (l *Log) inUsedSegment(t *testing.T) bool {
	data, err := os.ReadFile(l.path(l.current().number))
	must(t, err)
	return len(bytes.Trim(data[l.offset+headerSize:], "\x00")) > 0
}

// wear writes until a used segment has two new batches, and returns the last entry.
func wear(t *testing.T, dir string) (l *Log, end uint64) {
	l, _ = open(t, dir, &hooks.Hooks{})
	for fresh := 0; fresh < 2; {
		var err error
		end, err = l.step(end, 500)
		if must(t, err); end > 100 {
			t.Fatal("no segment is used again")
		}
		if l.inUsedSegment(t) {
			fresh++
		}
	}
	return l, end
}

func TestOldBatchesInAUsedSegmentAreNotReplayed(t *testing.T) {
	dir := t.TempDir()
	l, end := wear(t, dir)
	l.Abort()
	if _, states := open(t, dir, &hooks.Hooks{}); last(states) != end {
		t.Fatalf("the log ends at %d, not %d", last(states), end)
	}
}

func TestUsedSegmentTellsATearFromDamage(t *testing.T) {
	for back, want := range []error{nil, fault.ErrCorrupt} {
		dir := t.TempDir()
		l, end := wear(t, dir)
		l.Abort()
		edit(t, l.path(l.current().number), tearIn(byte(end)-byte(back)))
		states, err := Read(dir)
		if !errors.Is(err, want) || err == nil && last(states) != end-1 {
			t.Errorf("with entry %d of %d bad, the log ends at %d: %v", int(end)-back, end, last(states), err)
		}
	}
}

// Values made of small integers look like headers in all but the checksum, which one
// in 2^32 of them has right by chance.
func TestSmallIntegersWithTheRightChecksumAreNoHeader(t *testing.T) {
	s := segmentSeal{version, 0x9e3779b97f4a7c15}
	data := append(segmentHeader(s, 1<<10), make([]byte, 1<<10-headerSize)...)
	const at = 512
	le.PutUint64(data[at:], 2)
	le.PutUint64(data[at+8:], 1)
	le.PutUint32(data[at+28:], headerChecksum(data[at:], s.salt, at))
	if c, err := parseSegment(data); err != nil || len(c.batches) > 0 {
		t.Fatalf("found %d batches: %v", len(c.batches), err)
	}
}

func TestSegmentsKeptForReuseGoAtCloseAndAfterACrash(t *testing.T) {
	for name, stop := range map[string]func(l *Log, end uint64){
		"close": func(l *Log, end uint64) {
			must(t, l.Close([]Record{{Replica: first, Term: 1, Whole: true, BaseIndex: end, BaseTerm: 1}}))
		},
		"crash": func(l *Log, _ uint64) {
			l.Abort()
			open(t, l.dir, &hooks.Hooks{})
		},
	} {
		l, end := wear(t, t.TempDir())
		if len(l.cut) == 0 {
			t.Fatal("no segment is kept")
		}
		stop(l, end)
		if numbers, err := l.list(); err != nil || numbers[0] != l.oldest {
			t.Errorf("after a %s there are segments %v, though the oldest needed is %d: %v", name, numbers, l.oldest, err)
		}
	}
}

func TestPowerLossInUsedSegmentsLosesNothingSynced(t *testing.T) {
	t.Parallel()
	dir, random, crash := t.TempDir(), rand.New(rand.NewPCG(7, 1)), errors.New("crash")
	var synced uint64
	inUsed := 0
	for range 20 {
		disk := faulty.Tearing(random.Uint64())
		l, states := open(t, dir, &hooks.Hooks{Disk: disk})
		l.Poll(true)
		if got := last(states); got != synced && got != synced+1 {
			t.Fatalf("the log ends at %d after %d was synced", got, synced)
		}
		synced = last(states)
		var err error
		for fuse := 25 + random.IntN(25); err == nil; fuse-- {
			if fuse == 0 {
				if disk.Fail(crash); l.inUsedSegment(t) {
					inUsed++
				}
			}
			synced, err = l.step(synced, random.IntN(1500))
		}
		if l.Abort(); !errors.Is(err, crash) {
			t.Fatal(err)
		}
	}
	if inUsed < 5 {
		t.Errorf("only %d crashes met a used segment", inUsed)
	}
}
