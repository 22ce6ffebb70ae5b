// Package backup writes the cells of a running cluster to one file, and makes a
// new cluster from such a file.
//
// # Formats 1 to 3
//
// A backup is a valid zstd file: ordinary frames with a window of at most 1 MiB,
// and then one skippable frame, the seal.
//
//	| frames ... | 50 2a 4d 18 | 20 00 00 00 | SHA-256 of the frames (32) |
//
// The seal covers the compressed bytes, so that no change to the file goes unseen.
// Decompressed and joined, the frames hold the line "PogoKV backup\n", the format's
// number as a uvarint, and items. An item is a uvarint length, and that many
// bytes, of which the first is its kind:
//
//	'h'  once, first: floor, nests (uvarints); lease, time taken (varints, ns).
//	     Format 2 adds the feeds, as change.Catalog writes them, and is used
//	     only for a cluster that has some. Format 3 adds to that the revoked plain
//	     tokens (a uvarint count, and each public key behind its length), likewise
//	'c'  for each cell, in any order: key and value (each behind a uvarint
//	     length), version (uvarint), expiry (varint, ns since 1970, or 0)
//	'e'  once, last: the number of cells, and a number that is at least every
//	     version ever given out (uvarints)
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

const (
	magic = "PogoKV backup\n"
	// The formats.
	withoutFeeds, withFeeds, withRevoked = 1, 2, 3
	window                               = 1 << 20

	kindHeader, kindCell, kindEnd = 'h', 'c', 'e'
	maxItem                       = cell.MaxKey + cell.MaxValue + 64

	sealHead  = "\x50\x2a\x4d\x18\x20\x00\x00\x00"
	sealBytes = len(sealHead) + sha256.Size
)

// A header has the settings of the cluster.
type header struct {
	Floor, Nests int
	Lease        time.Duration
	Taken        time.Time
	Catalog      change.Catalog
	Revoked      []wire.Key // Plain tokens.
}

// totals close a backup.
type totals struct {
	Cells   int
	Counter uint64
}

// Info describes a whole backup.
type Info struct {
	Cells int
	Bytes int64
	Taken time.Time
}

// An encoder writes items as one frame.
type encoder struct {
	z    *zstd.Encoder
	item codec.Writer
}

// writeFrame writes the items of fill as one frame.
func writeFrame(to io.Writer, fill func(*encoder) error) error {
	z, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window))
	if err != nil {
		return err
	}
	if err := fill(&encoder{z: z}); err != nil {
		return err // One goroutine does the work, so there is nothing to release.
	}
	return z.Close()
}

func (e *encoder) emit() error {
	var length [binary.MaxVarintLen64]byte
	_, err := e.z.Write(binary.AppendUvarint(length[:0], uint64(len(e.item.B))))
	if err == nil {
		_, err = e.z.Write(e.item.B)
	}
	e.item.B = e.item.B[:0]
	return err
}

func (e *encoder) header(h header) error {
	var version uint64 = withoutFeeds
	if len(h.Revoked) > 0 {
		version = withRevoked
	} else if len(h.Catalog.Feeds) > 0 {
		version = withFeeds
	}
	if _, err := e.z.Write(binary.AppendUvarint([]byte(magic), version)); err != nil {
		return err
	}
	e.item.Byte(kindHeader)
	e.item.Uint(uint64(h.Floor))
	e.item.Uint(uint64(h.Nests))
	e.item.Int(int64(h.Lease))
	e.item.Int(h.Taken.UnixNano())
	if version >= withFeeds {
		h.Catalog.Write(&e.item)
	}
	if version >= withRevoked {
		codec.WriteList(&e.item, h.Revoked, func(key *wire.Key, w *codec.Writer) { w.Bytes(key[:]) })
	}
	return e.emit()
}

func (e *encoder) cell(key string, c cell.Cell) error {
	if c.LockTTL() > 0 {
		c.Expires = 1 // Nobody holds a lock in a restored cluster, so it is stored as long expired.
	}
	e.item.Byte(kindCell)
	e.item.Text(key)
	e.item.Bytes(c.Value)
	e.item.Uint(c.Version)
	e.item.Int(c.Expires)
	return e.emit()
}

func (e *encoder) end(t totals) error {
	e.item.Byte(kindEnd)
	e.item.Uint(uint64(t.Cells))
	e.item.Uint(t.Counter)
	return e.emit()
}

// writeFile writes a backup around the frames of cells that body writes.
func writeFile(out io.Writer, h header, body func(io.Writer) (totals, error)) error {
	sum := sha256.New()
	w := io.MultiWriter(out, sum)
	if err := writeFrame(w, func(e *encoder) error { return e.header(h) }); err != nil {
		return err
	}
	t, err := body(w)
	if err == nil {
		err = writeFrame(w, func(e *encoder) error { return e.end(t) })
	}
	if err == nil {
		_, err = out.Write(sum.Sum([]byte(sealHead)))
	}
	return err
}

// A source hashes all but the seal, which it holds back.
type source struct {
	in    *bufio.Reader
	sum   hash.Hash
	bytes int64
	err   error // A failure to read, which says nothing of the file.
}

func (s *source) Read(p []byte) (int, error) {
	if _, err := s.in.Peek(sealBytes + 1); err != nil {
		if err != io.EOF { // One that only wraps it is a lost connection.
			s.err = err
		}
		return 0, err
	}
	n, _ := s.in.Read(p[:min(len(p), s.in.Buffered()-sealBytes)]) // They are in the buffer.
	s.sum.Write(p[:n])
	s.bytes += int64(n)
	return n, nil
}

func (s *source) sealed() bool {
	seal, _ := s.in.Peek(sealBytes)
	return bytes.Equal(seal, s.sum.Sum([]byte(sealHead)))
}

// A decoder reads a backup. Nothing that it yields is certain until cells has
// returned nil.
type decoder struct {
	header
	source source
	z      *zstd.Decoder
	in     *bufio.Reader
	item   []byte
}

// decode reads the header, and hands the decoder to fn.
func decode(r io.Reader, fn func(*decoder) error) (err error) {
	d := &decoder{source: source{in: bufio.NewReaderSize(r, 64<<10), sum: sha256.New()}}
	d.z, err = zstd.NewReader(&d.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderMaxMemory(window))
	if err != nil {
		return err
	}
	defer d.z.Close()
	d.in = bufio.NewReaderSize(d.z, 64<<10)
	if err := d.readHeader(); err != nil {
		return err
	}
	return fn(d)
}

// refuse blames the file, unless it could not be read.
func (d *decoder) refuse(why string) error {
	if d.source.err != nil {
		return d.source.err
	}
	return fmt.Errorf("%w: %s", fault.ErrCorrupt, why)
}

func (d *decoder) cutOrAltered() error { return d.refuse("the backup was cut short or altered") }

func (d *decoder) readHeader() error {
	head := make([]byte, len(magic))
	if _, err := io.ReadFull(d.in, head); err != nil || string(head) != magic {
		return d.refuse("this is not a PogoKV backup, or its beginning is damaged")
	}
	version, err := binary.ReadUvarint(d.in)
	if err != nil {
		return d.cutOrAltered()
	}
	if version < withoutFeeds || version > withRevoked {
		return d.refuse(fmt.Sprintf("the backup says that it has format %d, and this version reads formats up to %d", version, withRevoked))
	}
	r := d.next()
	kind, floor, nests := r.Byte(), r.Uint(), r.Uint()
	d.header = header{Floor: int(floor), Nests: int(nests), Lease: time.Duration(r.Int()), Taken: time.Unix(0, r.Int())}
	if version >= withFeeds {
		d.Catalog.Read(&r)
	}
	if version >= withRevoked {
		d.Revoked = codec.ReadList(&r, readKey)
	}
	for i := range d.Catalog.Feeds {
		f := &d.Catalog.Feeds[i]
		if f.Check() != nil || f.ID == 0 || f.ID > d.Catalog.Generation {
			r.Fail()
		}
		f.Start = 1 // The nests of a restored cluster record from its first change.
	}
	if r.Done() != nil || kind != kindHeader || floor < 1 || floor > 255 || nests < 1 || nests > ident.MaxNests || d.Lease <= 0 {
		return d.cutOrAltered()
	}
	return nil
}

func readKey(key *wire.Key, r *codec.Reader) {
	b := r.Bytes()
	if len(b) != len(key) {
		r.Fail()
	}
	copy(key[:], b)
}

// next returns the next item, which is empty if there is none.
func (d *decoder) next() codec.Reader {
	size, err := binary.ReadUvarint(d.in)
	if err != nil || size > maxItem {
		return codec.Reader{}
	}
	d.item = slices.Grow(d.item[:0], int(size))[:size]
	if _, err := io.ReadFull(d.in, d.item); err != nil {
		return codec.Reader{}
	}
	return codec.Reader{B: d.item}
}

// cells hands each cell to fn, which must not keep its value, and checks the end.
func (d *decoder) cells(fn func(key string, c cell.Cell) error) (totals, error) {
	var seen totals
	for {
		r := d.next()
		switch r.Byte() {
		case kindCell:
			key, c := r.Text(), cell.Cell{Value: r.Bytes(), Version: r.Uint(), Expires: r.Int()}
			if r.Done() != nil || cell.CheckKey(key) != nil || len(c.Value) > cell.MaxValue || c.Version == 0 || c.Expires < 0 {
				return seen, d.cutOrAltered()
			}
			if err := fn(key, c); err != nil {
				return seen, err
			}
			seen = totals{seen.Cells + 1, max(seen.Counter, c.Version)}
		case kindEnd:
			cells, counter := r.Uint(), r.Uint()
			_, err := d.in.ReadByte()
			if r.Done() != nil || cells != uint64(seen.Cells) || counter < seen.Counter || !errors.Is(err, io.EOF) || d.source.err != nil || !d.source.sealed() {
				return seen, d.cutOrAltered()
			}
			return totals{seen.Cells, counter}, nil
		default:
			return seen, d.cutOrAltered()
		}
	}
}

func (d *decoder) info(t totals) Info {
	return Info{Cells: t.Cells, Bytes: d.source.bytes + int64(sealBytes), Taken: d.Taken}
}

// Verify reads a backup to its end, and describes it if it is whole.
func Verify(r io.Reader) (info Info, err error) {
	err = decode(r, func(d *decoder) error {
		t, err := d.cells(func(string, cell.Cell) error { return nil })
		if err == nil {
			info = d.info(t)
		}
		return err
	})
	return info, err
}
