package feed

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

var errStopped = errors.New("the consumer has stopped")

// Follow yields the commits that q asks for, until yield returns false. serve has a node call
// Serve. Whenever that finds the cluster unavailable, Follow asks again from the latest cursor,
// for as long as any call would. life is the context of the DB. A commit's values last until yield returns.
func Follow(ctx, life context.Context, q Request, serve func(Request, io.Writer) error, yield func(*Commit) bool) error {
	if err := q.check(); err != nil {
		return err
	}
	var loop retry.Loop
	for loop.Next(ctx, life, nil) {
		err := serve(q, &decoder{each: func(c *Commit) error {
			if loop = (retry.Loop{}); len(c.Events) == 0 {
				return nil
			}
			if q.Cursor = c.Cursor; !yield(c) {
				return errStopped
			}
			return retry.Ended(ctx, life)
		}})
		if err == nil || errors.Is(err, errStopped) {
			return nil
		}
		if ended := retry.Ended(ctx, life); ended != nil || !errors.Is(err, fault.ErrUnavailable) {
			return cmp.Or(ended, err)
		}
		loop.BackOff(err)
	}
	return cmp.Or(retry.Ended(ctx, life), loop.Err())
}

func (q *Request) check() error {
	if q.Cursor != "" && q.Cursor != FromState {
		if _, err := parseCursor(q.Cursor); err != nil {
			return err
		}
	}
	return change.CheckName(q.Name)
}

// A decoder takes what a stream has written, in pieces of any size.
type decoder struct {
	each    func(*Commit) error
	partial []byte
}

func (d *decoder) Write(p []byte) (int, error) {
	rest := p
	if len(d.partial) > 0 {
		d.partial = append(d.partial, p...)
		rest = d.partial
	}
	had := len(rest)
	for len(rest) >= 4 && uint64(len(rest)-4) >= uint64(binary.BigEndian.Uint32(rest)) {
		end := 4 + int(binary.BigEndian.Uint32(rest))
		var c Commit
		r := codec.Reader{B: rest[4:end]}
		c.read(&r)
		if err := r.Done(); err != nil {
			return 0, err
		}
		if err := d.each(&c); err != nil {
			return 0, err
		}
		rest = rest[end:]
	}
	if len(rest) < had || len(d.partial) == 0 {
		d.partial = append([]byte(nil), rest...)
	}
	return len(p), nil
}
