package backup

import (
	"os"

	"golang.org/x/sys/windows"
)

// createFleeting creates a private file that vanishes with its handle.
func createFleeting(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
