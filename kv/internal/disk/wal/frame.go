package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
)

const (
	magic      = "PogoWAL"
	version    = 2
	headerSize = 32 // Of a segment, and of a batch.
	alignment  = 8
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func aligned(n int) int { return (n + alignment - 1) &^ (alignment - 1) }

// A segmentSeal ties batches to one use of one segment, so that those left from an earlier use
// fail their checksums.
type segmentSeal struct {
	version byte
	salt    uint64
}

// masks returns the values with which a batch's sequence number, and the number of the
// oldest needed segment, are XORed on disk.
func (s segmentSeal) masks() (sequence, oldest uint64) {
	if s.version == 1 {
		return 0, 0
	}
	return s.salt, bits.RotateLeft64(s.salt, 32)
}

func (s segmentSeal) numbersIn(header []byte) (sequence, oldest uint64) {
	sequence, oldest = s.masks()
	return sequence ^ le.Uint64(header), oldest ^ le.Uint64(header[8:])
}

func segmentHeader(s segmentSeal, size int) []byte {
	b := append([]byte(magic), s.version)
	b = le.AppendUint64(b, s.salt)
	b = le.AppendUint64(b, uint64(size))
	b = le.AppendUint32(b, 0)
	return le.AppendUint32(b, checksum(b))
}

// A batch is the unit of writing, syncing and tearing.
type batch struct {
	sequence, oldest uint64
	body             []byte
}

// putHeader fills in the header of b, which is to lie at offset in a segment.
func (b batch) putHeader(header []byte, s segmentSeal, offset int) {
	sequence, oldest := s.masks()
	le.PutUint64(header, sequence^b.sequence)
	le.PutUint64(header[8:], oldest^b.oldest)
	le.PutUint64(header[16:], uint64(len(b.body)))
	le.PutUint32(header[24:], checksum(b.body))
	le.PutUint32(header[28:], headerChecksum(header, s.salt, offset))
}

// endMark returns the sound header of an empty batch whose body fails its checksum, so
// that it reads as a batch that was torn.
func endMark(sequence uint64, s segmentSeal, offset int) []byte {
	header := make([]byte, headerSize)
	batch{sequence: sequence, oldest: 1}.putHeader(header, s, offset)
	le.PutUint32(header[24:], ^checksum(nil))
	le.PutUint32(header[28:], headerChecksum(header, s.salt, offset))
	return header
}

func headerChecksum(header []byte, salt uint64, offset int) uint32 {
	var b [16 + 28]byte
	le.PutUint64(b[:], salt)
	le.PutUint64(b[8:], uint64(offset))
	copy(b[16:], header)
	return checksum(b[:])
}

// contents is what a segment was found to hold.
type contents struct {
	segmentSeal
	batches []batch
	tail    []byte // The last sound batch as it is stored, which ends at end.
	end     int    // Where the sound batches end.
	tornEnd int    // Where the bytes that are not zero end.
}

// parseSegment returns an error for any fault but a torn last batch.
func parseSegment(data []byte) (contents, error) {
	if len(data) < headerSize || string(data[:len(magic)]) != magic || le.Uint32(data[28:]) != checksum(data[:28]) {
		return contents{}, errors.New("its header is bad")
	}
	if v := data[len(magic)]; v < 1 || v > version {
		return contents{}, fmt.Errorf("it has format %d, and this version reads formats up to %d", v, version)
	}
	if size := le.Uint64(data[16:]); uint64(len(data)) < size {
		return contents{}, fmt.Errorf("it was cut from %d bytes to %d", size, len(data))
	}
	c := contents{segmentSeal: segmentSeal{data[len(magic)], le.Uint64(data[8:])}, end: headerSize}
	lastAt := c.end
	for c.headerAt(data, c.end) {
		header, rest := data[c.end:], data[c.end+headerSize:]
		length := le.Uint64(header[16:])
		if length > uint64(len(rest)) || checksum(rest[:length]) != le.Uint32(header[24:]) {
			break
		}
		sequence, oldest := c.numbersIn(header)
		c.batches = append(c.batches, batch{sequence, oldest, rest[:length]})
		lastAt, c.end = c.end, c.end+headerSize+aligned(int(length))
	}
	c.tail = make([]byte, c.end-lastAt) // A crash may have cut its padding off.
	copy(c.tail, data[lastAt:])
	c.tornEnd = c.end
	for at := c.end; at < len(data); at += alignment {
		if at+alignment <= len(data) && le.Uint64(data[at:]) == 0 {
			continue
		}
		if at > c.end && c.headerAt(data, at) && c.couldFollow(data[at:], at) {
			return contents{}, fmt.Errorf("the batch at byte %d is bad, and is not the last", c.end)
		}
		c.tornEnd = min(at+alignment, len(data))
	}
	return c, nil
}

// couldFollow reports whether the sequence number in header could lie at an offset
// past the sound batches.
func (c *contents) couldFollow(header []byte, at int) bool {
	if len(c.batches) == 0 {
		return true
	}
	sequence, _ := c.numbersIn(header)
	return sequence-c.batches[len(c.batches)-1].sequence <= uint64((at-c.end)/headerSize+1)
}

func (c *contents) headerAt(data []byte, at int) bool {
	if at+headerSize > len(data) {
		return false
	}
	// Millions of offsets may be tried, for which the 32 bits of the checksum are
	// too few. Under their masks, these two bounds add 32 more, whatever lies there.
	const implausible = 1 << 48
	header := data[at:]
	sequence, oldest := c.numbersIn(header)
	return sequence-1 < implausible && oldest-1 < implausible && le.Uint32(header[28:]) == headerChecksum(header, c.salt, at)
}
