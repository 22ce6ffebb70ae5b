//go:build !linux

package story

import "os"

func fastTempDir() string { return os.TempDir() }
