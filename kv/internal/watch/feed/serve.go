package feed

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/route"
)

// A Request asks a node for a feed's commits.
type Request struct {
	Name, Cursor string
	// UntilNow ends the stream once it has all that was acknowledged before it began.
	UntilNow bool
}

// flushBytes is how much of a stream is gathered for one write.
const flushBytes = 256 << 10

// A stream writes commits, each behind its length in four bytes. One with no events only says
// that the node is serving the request.
type stream struct {
	out io.Writer
	at  position // Its version is that of the latest commit.
	w   codec.Writer
}

func (s *stream) add(c *Commit) error {
	start := len(s.w.B)
	s.w.B = append(s.w.B, 0, 0, 0, 0)
	c.write(&s.w)
	binary.BigEndian.PutUint32(s.w.B[start:], uint32(len(s.w.B)-start-4))
	if len(s.w.B) < flushBytes {
		return nil
	}
	return s.flush()
}

func (s *stream) flush() (err error) {
	if len(s.w.B) > 0 {
		_, err = s.out.Write(s.w.B)
	}
	if s.w.B = s.w.B[:0]; cap(s.w.B) > 2*flushBytes {
		s.w.B = nil
	}
	return err
}

func (s *stream) send(c *Commit) error {
	if err := s.add(c); err != nil {
		return err
	}
	return s.flush()
}

func (s *stream) sendCommits(commits [][]change.Event) error {
	for _, events := range commits {
		s.at.version = events[0].Version
		if err := s.add(&Commit{Version: s.at.version, Events: events, Cursor: s.at.cursor()}); err != nil {
			return err
		}
	}
	return s.flush()
}

// Serve writes the commits that q asks for to out, for Follow to read.
func Serve(ctx context.Context, r *route.Router, may rights.Rights, q Request, out io.Writer) error {
	f, head, err := open(ctx, r, may, q.Name)
	if err != nil {
		return err
	}
	s := &stream{out: out, at: position{r.Cluster.Settings().Cluster, f.ID, head}}
	switch q.Cursor {
	case "":
		s.at.version = f.Start
	case FromState:
		err = s.sendState(ctx, r, f.Keys)
	default:
		if s.at.version, err = resume(q.Cursor, s.at); err == nil && s.at.version < f.Start {
			err = droppedError(f.Start)
		}
	}
	if err == nil {
		err = s.send(&Commit{})
	}
	if !q.UntilNow {
		head = 0
	}
	for err == nil {
		from := s.at.version
		err = readEvents(ctx, r, f.ID, from, head, s.sendCommits)
		dropped, gone := errors.AsType[droppedError](err)
		if !gone || q.Cursor != "" || s.at.version != from {
			break
		}
		err = s.skipTo(ctx, r, uint64(dropped))
	}
	return err
}

// skipTo has the stream begin after the last change that any nest has dropped, so that transactions
// are whole. Other nests may be behind that version, and their next changes would be skipped too.
func (s *stream) skipTo(ctx context.Context, r *route.Router, dropped uint64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.at.version = dropped
	return liftAll(ctx, r, dropped)
}

// open finds a feed, and starts it if its Create was cut short. head is as in List.
func open(ctx context.Context, r *route.Router, may rights.Rights, name string) (f change.Feed, head uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if f, head, err = find(ctx, r, name); err == nil {
		err = may.NeedRange(rights.Read, f.Keys)
	}
	if err == nil {
		f.Start, err = start(ctx, r, f)
	}
	if errors.Is(err, fault.ErrUnknownOutcome) {
		err = fault.Reword(fault.ErrUnavailable, "the feed has yet to begin: "+err.Error())
	}
	return f, max(head, f.Start), err
}
