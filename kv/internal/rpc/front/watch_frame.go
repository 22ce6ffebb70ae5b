package front

import (
	"bufio"
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/wire"
)

// All watches of a connection share one stream. Each of its frames has a kind, the client's number
// for the watch, and what the kind says. A watch has its own credit, so a slow consumer holds up no other.
type watchFrame byte

const (
	frameOpen   watchFrame = iota + 1 // From the client, with the range.
	frameCredit                       // From the client, with the bytes of events that it has consumed.
	frameClose                        // From the client.
	frameEvent                        // From the node, with the highest version that it has seen, and the event.
	frameEnd                          // From the node, with the error.
)

// wholeStream takes the place of a watch's number in the frameEnd that refuses the stream.
const wholeStream = 0

// watchWindow is how many bytes of a watch's events may be unconsumed before the node waits.
const watchWindow = 128 << 10

func encodeWatchFrame(kind watchFrame, id uint64, fill func(*codec.Writer)) []byte {
	return encodeFrame(func(w *codec.Writer) {
		w.Byte(byte(kind))
		w.Uint(id)
		fill(w)
	})
}

// A frameWriter writes the frames of many goroutines to one stream, and coalesces them.
type frameWriter struct {
	frames chan []byte
	life   context.Context
}

// newFrameWriter returns a writer that takes frames until life ends. The caller runs it.
func newFrameWriter(life context.Context) frameWriter {
	return frameWriter{frames: make(chan []byte), life: life}
}

// send waits until the writer takes the frame, and returns its size. It reports false if the stream has ended.
func (fw frameWriter) send(kind watchFrame, id uint64, fill func(*codec.Writer)) (size int, sent bool) {
	frame := encodeWatchFrame(kind, id, fill)
	select {
	case fw.frames <- frame:
		return len(frame) - frameHeader, true
	case <-fw.life.Done():
		return 0, false
	}
}

// run writes frames until life ends or the stream fails, and then closes the stream. If the
// peer has closed it first, that is left to the reader, which has the peer's last frames to read.
func (fw frameWriter) run(stream *wire.Stream) {
	defer func() {
		if stream.Context().Err() == nil {
			stream.Close()
		}
	}()
	out := bufio.NewWriterSize(stream, 16<<10)
	for {
		var frame []byte
		select {
		case frame = <-fw.frames:
		default:
			if out.Flush() != nil {
				return
			}
			select {
			case frame = <-fw.frames:
			case <-fw.life.Done():
				return
			}
		}
		if _, err := out.Write(frame); err != nil {
			return
		}
	}
}

func notify(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
