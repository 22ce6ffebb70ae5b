package wire

// An outbox is a queue of encoded messages. Each chunk is either a batch that fits
// a frame or one long message. The connection's lock guards it.
type outbox struct {
	chunks [][]byte
	spare  []byte // A sent batch's memory, for the next.
}

// add encodes a message that fits a frame, and returns the bytes it took.
func (l *outbox) add(m message) int {
	last := len(l.chunks) - 1
	if last < 0 || len(l.chunks[last])+m.maxSize() > maxFrame {
		l.chunks, l.spare = append(l.chunks, l.spare), nil
		last++
	}
	before := len(l.chunks[last])
	l.chunks[last] = m.appendTo(l.chunks[last])
	return len(l.chunks[last]) - before
}

// offers reports whether the oldest chunk can be sent now. A long message cannot begin
// while another is under way.
func (l *outbox) offers(longUnderWay bool) bool {
	return len(l.chunks) > 0 && (!longUnderWay || len(l.chunks[0]) <= maxFrame)
}

// take removes the oldest chunk. It returns nil if there is none.
func (l *outbox) take() []byte {
	if len(l.chunks) == 0 {
		return nil
	}
	chunk := l.chunks[0]
	l.chunks[0] = nil
	if len(l.chunks) == 1 {
		l.chunks = l.chunks[:0]
	} else {
		l.chunks = l.chunks[1:]
	}
	return chunk
}

// recycle offers the memory of a batch that has been sent.
func (l *outbox) recycle(batch []byte) {
	if cap(batch) > cap(l.spare) {
		l.spare = batch[:0]
	}
}
