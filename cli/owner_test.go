//go:build unix

package cli_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Run by root, as in CI, the directory is another account's. Run by anyone else it
// is their own, since only root can make or use another's.
func TestFilesBelongToTheDirectorysOwner(t *testing.T) {
	u := newUser(t)
	account := os.Geteuid()
	if account == 0 {
		account = 4321
	}
	newDir := func(name string, owner int) string {
		dir := filepath.Join(u.home, name)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Chown(dir, owner, -1); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	wantOwned := func(dir, after string) {
		t.Helper()
		err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && path != dir && int(info.Sys().(*syscall.Stat_t).Uid) != account {
				t.Errorf("after kv %s, %s is not the account's", after, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	data, restored := newDir("data", account), newDir("restored", account)
	for _, line := range []string{"put k", "compact", "check", "backup b.kvb", "recover --force", "get k"} {
		u.piping(strings.Repeat("v", 300<<10)).ok(strings.Fields(line)...) // Enough for a new log segment.
		wantOwned(data, line)
	}
	u.ok("restore", "b.kvb", "--dir", restored)
	wantOwned(restored, "restore")
	u.serve("--dir", restored).kill() // That leaves its socket behind.
	wantOwned(restored, "serve")

	// A volume is often root's, and open to the account through its group.
	if err := os.Chown(data, os.Geteuid(), -1); err != nil {
		t.Fatal(err)
	}
	u.ok("compact")
	wantOwned(data, "compact on a volume")
}
