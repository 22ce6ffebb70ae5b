//go:build !windows

package backup

import (
	"errors"
	"os"
)

// createFleeting creates a private file that vanishes with its handle.
func createFleeting(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
