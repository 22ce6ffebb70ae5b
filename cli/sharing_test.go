package cli_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestTwentyCommandsAtOnceAllSucceed(t *testing.T) {
	for name, dir := range map[string]string{"short": "data", "past the limit of a socket": strings.Repeat("long/", 30)} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).with("KV_DIR=" + dir)
			var running []*process
			for range 20 {
				running = append(running, u.start("add", "n", "--timeout", deadline.String()))
			}
			sums := map[string]bool{}
			for _, p := range running {
				sums[p.exits(0).stdout.String()] = true
			}
			if u.prints("20", "get", "n"); len(sums) != 20 {
				t.Errorf("the sums were %v", sums)
			}
			u.wantAbsent(dir + "/kv.sock")

			watch := u.start("watch").awaits("synced\n")
			u.wantPrivate(dir + "/kv.sock")
			u.ok("del", "n")
			watch.awaits("delete\tn\n").stop()
		})
	}
}

func TestAWatchOutlivesEachOwnerAndHoldsUpNone(t *testing.T) {
	u := newUser(t)
	u.ok("put", "a", "1")
	first := u.start("watch", "--json").awaits(`{"kind":"synced"}`)
	second := u.start("watch").awaits("put\ta\t1\nsynced\n")
	third := u.start("watch").awaits("synced\n")
	u.ok("put", "b", "2")
	first.awaits(`{"kind":"put","key":"b","value":"2","version":`).stop()
	second.awaits("reset\nput\ta\t1\nput\tb\t2\nsynced\n").kill()
	u.ok("put", "c", "3")
	third.awaits("put\tc\t3\n")

	// A node takes the directory from it, and takes it along when it stops.
	node := u.serve()
	u.ok("put", "d", "4", "--addr", node.field("addr"))
	third.awaits("put\td\t4\n")
	node.stop()
	third.exits(4)
}

func TestAWatchEndsAtItsTimeout(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k", "v")
	u.prints("synced\n", "watch", "other/", "--timeout", "3s")
}

func TestAPipelineOnOneDirectoryBlocksNobody(t *testing.T) {
	u := newUser(t)
	var table strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&table, "%04d,%0100d\n", i, i)
	}
	u.piping(table.String()).ok("import", "-", "--no-header")

	// The scan owns the directory, and is stuck on a full pipe.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	scan := u.prepare(binary, "scan")
	scan.cmd.Stdout = w
	scan.start()
	w.Close()
	if _, err := io.ReadFull(r, make([]byte, 4)); err != nil {
		t.Fatal(err)
	}
	u.prints(fmt.Sprintf("%0100d", 7), "get", "0007")
	r.Close()
	if message := scan.exits(0).stderr.String(); message != "" {
		t.Errorf("a closed pipe is reported: %s", message)
	}

	needs(t, "sh")
	sh := u.prepare("sh", "-c", "kv export | kv import - && kv scan 000 --keys | xargs -n 1 -P 4 kv get").start().exits(0)
	if n := len(sh.stdout.String()); n != 1000 {
		t.Errorf("the pipeline printed %d bytes", n)
	}
}

func TestASecondNodeIsRefusedAndAKilledOneLeavesNoLock(t *testing.T) {
	u := newUser(t)
	u.ok("put", "before", "1")
	node := u.serve()
	u.ok("put", "during", "2")
	u.fails(6, u.dir, "serve", "--listen", "127.0.0.1:0")
	u.prints("2", "get", "during", "--addr", node.field("addr"))
	node.kill()
	node = u.serve()
	u.ok("put", "after", "3")
	node.kill()
	u.prints("after\t3\nbefore\t1\nduring\t2\n", "scan")
}

func TestAnEmbeddedDirectoryIsReportedAsInUse(t *testing.T) {
	u := newUser(t)
	db, err := kv.Open(t.Context(), kv.Config{Dir: u.dir})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Put(t.Context(), "k", []byte("v")); err != nil {
		t.Fatal(err)
	}
	// Running out of this timeout would give another exit code.
	u.fails(6, "in use: another program has "+filepath.Clean(u.dir), "get", "k", "--timeout", "1h")
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	u.prints("v", "get", "k")
}
