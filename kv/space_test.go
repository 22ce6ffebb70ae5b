package kv_test

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestDiskUseLevelsOffAndCanBeGivenBack(t *testing.T) {
	t.Parallel()
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("a GiB of writes takes minutes under the race detector")
	}
	const mib, live, valueBytes = 1 << 20, 200 << 20, 64 << 10
	ctx, dir := t.Context(), t.TempDir()
	db := openDir(t, dir)
	onDisk := func() (size int) {
		eachEntry(t, dir, func(_ string, info fs.FileInfo) { size += int(info.Size()) })
		return size
	}
	batch := func(ops []kv.Op) {
		_, err := db.Batch(ctx, ops)
		must(t, err)
	}
	value := make([]byte, valueBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)

	var sizes []int
	for round := range 5 {
		var puts, deletes []kv.Op
		for i := range live / valueBytes {
			key := strconv.Itoa(round) + "/" + strconv.Itoa(i)
			puts, deletes = append(puts, kv.PutOp(key, value)), append(deletes, kv.DeleteOp(key))
		}
		batch(puts)
		if n := statusFrom(t, db).Nodes[0]; n.LiveBytes < live || n.FileBytes < live/2 {
			t.Fatalf("status shows %d live bytes in %d", n.LiveBytes, n.FileBytes)
		}
		sizes = append(sizes, onDisk())
		batch(deletes)
	}
	for range 100 {
		batch(slices.Repeat([]kv.Op{kv.PutOp("one", value[:100])}, 1000))
	}
	sizes = append(sizes, onDisk())
	t.Logf("bytes on disk after each round: %d", sizes)
	if slices.Max(sizes) > 2*live+128*mib {
		t.Fatalf("with never more than %d live, the disk held %d", live, sizes)
	}

	before := statusFrom(t, db).Nodes[0]
	stop := background(t, func(ctx context.Context, _ int) error {
		_, err := db.Add(ctx, "meanwhile", 1)
		return err
	})
	must(t, db.Compact(ctx))
	stop()
	after := statusFrom(t, db).Nodes[0]
	t.Logf("compacted from %d to %d", before.FileBytes, after.FileBytes)
	if before.LiveBytes > 1000 || after.FileBytes+live/2 > before.FileBytes || onDisk()+live/2 > sizes[5] {
		t.Fatalf("%d live bytes took %d, and %d once compacted", before.LiveBytes, before.FileBytes, after.FileBytes)
	}
	wantValue(t, db, "one", string(value[:100]))
	wantClean(t, db)
}
