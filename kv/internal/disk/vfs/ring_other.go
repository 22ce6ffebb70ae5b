//go:build !linux

package vfs

import "os"

// Only Linux has a ring.
type ring struct{}

func openRing(string) *ring { return nil }

func (*ring) close() {}

func (*ring) writeSynced(*os.File, []byte, int64) error { return errNotTaken }
