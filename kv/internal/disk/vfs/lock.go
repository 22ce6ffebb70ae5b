package vfs

// A Lock is a mutex that is held while waiting for the disk. It is a channel
// because, under testing/synctest, a wait for a sync.Mutex stops the clock: no test
// could then make the disk slow.
type Lock chan struct{}

// NewLock returns a Lock that nobody holds.
func NewLock() Lock { return make(Lock, 1) }

// Lock waits until l is free, and takes it.
func (l Lock) Lock() { l <- struct{}{} }

// Unlock frees l.
func (l Lock) Unlock() { <-l }
