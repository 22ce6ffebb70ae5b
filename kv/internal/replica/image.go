package replica

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// An image is the content of a Raft snapshot: a table as one zstd frame with a checksum.
// Inside are chunks, each behind its length as a varint: first the mark (index, term, and
// the sender's id and configuration), then one for each row (space, key, value), and then
// an empty one.
const (
	imageWindow = 1 << 20
	// maxChunk is above the largest row that the store takes.
	maxChunk = 24 << 20
)

// A Census is given every row of a table, and then says whether they add up. Its errors
// match fault.ErrCorrupt.
type Census interface {
	Add(space store.Space, key string, value []byte) error
	Check() error
}

// writeImage writes view as an image. If the rows fail census, which may be nil, it leaves
// out the empty last chunk, so that the receiver refuses the image.
func writeImage(to io.Writer, view *store.View, census Census) error {
	z, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(imageWindow), zstd.WithEncoderCRC(true), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	var head codec.Writer
	var length []byte
	// chunk writes head, followed by rest.
	chunk := func(rest []byte) error {
		length = binary.AppendUvarint(length[:0], uint64(len(head.B)+len(rest)))
		for _, part := range [...][]byte{length, head.B, rest} {
			if _, err := z.Write(part); err != nil {
				return err
			}
		}
		head.B = head.B[:0]
		return nil
	}
	mark := view.Mark()
	head.Uint(mark.Index)
	head.Uint(mark.Term)
	if err = chunk(mark.Config); err == nil {
		err = view.Each(func(space store.Space, key string, value []byte) error {
			if census != nil {
				if err := census.Add(space, key, value); err != nil {
					return err
				}
			}
			head.Byte(byte(space))
			head.Text(key)
			return chunk(value)
		})
	}
	if err == nil && census != nil {
		err = census.Check()
	}
	if err == nil {
		err = chunk(nil)
	}
	return errors.Join(err, z.Close())
}

// An imageHeader names the last entry that an image has applied, and the configuration then.
type imageHeader struct {
	index, term uint64
	config      Config
}

// readImage gives each row to put, which may keep it. After an error the caller must
// discard all the rows, since the checksum comes last.
func readImage(from io.Reader, put func(store.Space, string, []byte) error) (imageHeader, error) {
	z, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(imageWindow), zstd.WithDecoderLowmem(true))
	if err != nil {
		return imageHeader{}, err
	}
	defer z.Close()
	in := bufio.NewReader(z)
	r, err := readChunk(in)
	if err != nil {
		return imageHeader{}, err
	}
	h := imageHeader{index: r.Uint(), term: r.Uint()}
	if _, h.config, err = decodeConfig(r.B); err != nil || h.index == 0 || h.term == 0 {
		return imageHeader{}, codec.ErrMalformed
	}
	for {
		if r, err = readChunk(in); err != nil {
			return imageHeader{}, err
		}
		if !r.More() {
			break
		}
		space, key := store.Space(r.Byte()), r.Text()
		if err = r.Err(); err == nil {
			err = put(space, key, r.B)
		}
		if err != nil {
			return imageHeader{}, err
		}
	}
	// Reading to the end of the frame is what checks its sum.
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
		return imageHeader{}, errors.Join(codec.ErrMalformed, err)
	}
	return h, nil
}

func readChunk(in *bufio.Reader) (codec.Reader, error) {
	n, err := binary.ReadUvarint(in)
	if err != nil {
		return codec.Reader{}, fmt.Errorf("the snapshot ends early: %w", err)
	}
	if n > maxChunk {
		return codec.Reader{}, codec.ErrMalformed
	}
	chunk := make([]byte, n)
	_, err = io.ReadFull(in, chunk)
	return codec.Reader{B: chunk}, err
}
