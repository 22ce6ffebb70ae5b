package faulttest

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
)

// mountSmall returns a directory on a new file system of size bytes. The mount
// is detached at once and reached through an open descriptor, so it cannot
// outlive the process.
func mountSmall(t *testing.T, size int) (string, error) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", size)); err != nil {
		return "", err
	}
	root, err := os.Open(dir)
	if err := errors.Join(err, syscall.Unmount(dir, syscall.MNT_DETACH)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	return fmt.Sprintf("/proc/self/fd/%d", root.Fd()), nil
}
