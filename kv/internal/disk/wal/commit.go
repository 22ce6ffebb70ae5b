package wal

import (
	"errors"
)

// maxPolled is the largest batch that goes through the ring.
const maxPolled = 1 << 30

var errNotTaken = errors.New("the ring did not make the write")

// Poll says whether Append may await the disk through Go's network poller, which
// is cheaper. But a program that keeps every core busy polls only now and then,
// so this is for batches whose writers wait for the network anyway.
func (l *Log) Poll(on bool) { l.polling = on }

// commit writes a sealed batch at offset, and syncs it.
func (l *Log) commit(frame []byte, offset int64) error {
	// A crash point or a wrapped file stands between the write and the sync.
	if file, plain := l.file.(dataFile); plain && l.polling && l.knobs.Point == nil && len(frame) <= maxPolled {
		if !l.ringTried {
			l.ring, l.ringTried = openRing(l.dir), true
		}
		if l.ring != nil {
			if err := l.ring.writeSynced(file.File, frame, offset); !errors.Is(err, errNotTaken) {
				return err
			}
		}
	}
	if _, err := l.file.WriteAt(frame, offset); err != nil {
		return err
	}
	if err := l.knobs.At("log/before-sync"); err != nil {
		return err
	}
	return l.file.Sync()
}
