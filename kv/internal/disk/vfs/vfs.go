// Package vfs is all that the log asks of a file system. OS is the real one, and
// package faulty has one that tears writes, hangs and fails.
package vfs

import (
	"io"
	"io/fs"
)

// An FS holds files. Its methods behave like those of package os, and make
// files and folders that only their owner can use.
type FS interface {
	OpenFile(path string, flag int) (File, error)
	ReadFile(path string) ([]byte, error)
	ReadDir(dir string) ([]fs.DirEntry, error)
	MkdirAll(dir string) error
	Rename(from, to string) error
	Remove(path string) error
	// SyncDir makes the names in dir survive a power loss.
	SyncDir(dir string) error
}

// A File is for one goroutine at a time.
type File interface {
	io.WriterAt
	io.Closer
	// Sync makes the file's contents and size survive a power loss.
	Sync() error
	// WriteSynced writes p, and returns once p would survive a power loss.
	WriteSynced(p []byte, offset int64, wait Wait) error
}

// A Wait is a way to wait for the disk.
type Wait bool

const (
	// Block waits in a system call.
	Block Wait = false
	// Poll waits in Go's network poller where the system has io_uring, which is
	// cheaper. But a program that keeps every core busy polls only now and then,
	// so this is for writers who wait for the network anyway.
	Poll Wait = true
)
