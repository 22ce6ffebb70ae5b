package store

// A diskLock is a mutex that is held while waiting for the disk. It is a channel
// because, under testing/synctest, a wait for a sync.Mutex stops the clock: no test
// could then make the disk slow.
type diskLock chan struct{}

func newDiskLock() diskLock { return make(diskLock, 1) }

func (l diskLock) Lock()   { l <- struct{}{} }
func (l diskLock) Unlock() { <-l }
