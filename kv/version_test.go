package kv_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// A versionWitness writes one key in one database after another, as a client
// that outlives them would, and demands that its version only grows.
type versionWitness struct {
	t    *testing.T
	last kv.Version
}

func (w *versionWitness) writeIn(dir string) {
	w.t.Helper()
	db := openDir(w.t, dir)
	for range 3 {
		version := put(w.t, db, "k", "v")
		if version <= w.last || version >= 1<<53 {
			w.t.Fatalf("version %d follows %d", version, w.last)
		}
		w.last = version
	}
	must(w.t, db.Close())
}

func backupOf(t *testing.T, dir string) []byte {
	t.Helper()
	var file bytes.Buffer
	db := openDir(t, dir)
	_, err := db.Backup(t.Context(), &file)
	must(t, err)
	must(t, db.Close())
	return file.Bytes()
}

func restored(t *testing.T, backup []byte) string {
	t.Helper()
	dir := t.TempDir()
	_, err := kv.Restore(t.Context(), dir, bytes.NewReader(backup))
	must(t, err)
	return dir
}

func TestNoVersionRepeatsAfterTwoRestoresOfOneBackup(t *testing.T) {
	t.Parallel()
	w, dir := &versionWitness{t: t}, t.TempDir()
	w.writeIn(dir)
	backup := backupOf(t, dir)
	w.writeIn(dir)
	w.writeIn(restored(t, backup))
	w.writeIn(restored(t, backup))
}

func TestNoVersionRepeatsAfterTwoRecoveriesOfOneDirectoryAndARestore(t *testing.T) {
	t.Parallel()
	w, dir, spare := &versionWitness{t: t}, t.TempDir(), filepath.Join(t.TempDir(), "spare")
	w.writeIn(dir)
	backup := backupOf(t, dir)
	must(t, os.CopyFS(spare, os.DirFS(dir)))
	for _, survivor := range []string{dir, spare} {
		_, err := kv.Recover(t.Context(), []string{survivor})
		must(t, err)
		w.writeIn(survivor)
	}
	w.writeIn(restored(t, backup))
}

func TestNoVersionRepeatsInAClusterThatIsFoundedAnew(t *testing.T) {
	t.Parallel()
	w := &versionWitness{t: t}
	w.writeIn(t.TempDir())
	w.writeIn(t.TempDir())
	c := eagerCluster(t, 3, func(c *kv.Config) { c.Nests = 2 })
	if version := put(t, c.DB(1), "k", "v"); version <= w.last {
		t.Fatalf("three founders begin at version %d, after %d", version, w.last)
	}
	wantClean(t, c.DB(0))
}

func TestNoVersionRepeatsInADirectoryThatWasCopiedBack(t *testing.T) {
	t.Parallel()
	w, dir, spare := &versionWitness{t: t}, t.TempDir(), filepath.Join(t.TempDir(), "spare")
	w.writeIn(dir)
	must(t, os.CopyFS(spare, os.DirFS(dir)))
	w.writeIn(dir)
	w.writeIn(spare)
}
