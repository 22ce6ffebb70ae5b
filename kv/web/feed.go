package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

// keepAliveEvery keeps proxies from closing a quiet stream, and finds out when its client has gone.
const keepAliveEvery = 15 * time.Second

// errHeadOnly ends the stream of a HEAD request, once its header is sent.
var errHeadOnly = errors.New("the request wants no body")

type sentCommit struct {
	Cursor  kv.Cursor   `json:"cursor"`
	Version kv.Version  `json:"version"`
	Events  []sentEvent `json:"events"`
}

type sentEvent struct {
	Kind kv.EventKind `json:"kind"`
	*listedCell
	Start       *string `json:"start,omitempty"`
	StartBase64 []byte  `json:"start_base64,omitempty"`
	End         *string `json:"end,omitempty"`
	EndBase64   []byte  `json:"end_base64,omitempty"`
}

func sentCommitOf(c kv.Commit) sentCommit {
	sent := sentCommit{Cursor: c.Cursor, Version: c.Version, Events: make([]sentEvent, len(c.Events))}
	for i, e := range c.Events {
		out := &sent.Events[i]
		if out.Kind = e.Kind; e.Cell.Key != "" {
			out.listedCell = &listedCell{Version: e.Cell.Version, Expires: e.Cell.Expires.UTC()}
			out.Key, out.KeyBase64 = textOrBytes(e.Cell.Key)
		}
		if e.Kind == kv.EventPut {
			out.Value, out.ValueBase64 = textOrBytes(string(e.Cell.Value))
		}
		if e.Range.Start != "" {
			out.Start, out.StartBase64 = textOrBytes(e.Range.Start)
		}
		if e.Range.End != "" {
			out.End, out.EndBase64 = textOrBytes(e.Range.End)
		}
	}
	return sent
}

// An eventStream writes server-sent events. The first write sends the header.
type eventStream struct {
	reply    *transfer
	headOnly bool
	began    func()

	mu      sync.Mutex
	started bool
}

func (s *eventStream) write(format string, args ...any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	control := http.NewResponseController(s.reply.ResponseWriter)
	if !s.started {
		s.started = true
		s.began()
		s.reply.Header().Set("Content-Type", "text/event-stream")
		s.reply.Header().Set("X-Accel-Buffering", "no") // Or nginx holds events back.
		s.reply.WriteHeader(http.StatusOK)
	}
	if s.headOnly {
		return errHeadOnly
	}
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout)) // A program's own server may have none to move.
	defer s.reply.hold.Set(0)
	if _, err := s.reply.Write(fmt.Appendf(nil, format, args...)); err != nil {
		return err
	}
	return control.Flush()
}

// keepAlive sends comments until ctx ends or the client has gone.
func (s *eventStream) keepAlive(ctx context.Context) {
	for tick := time.Tick(keepAliveEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if s.write(":\n\n") != nil {
				return
			}
		}
	}
}

// feedCursor returns where a request for a feed begins. A browser that reconnects repeats
// its URL, so Last-Event-ID overrules the query.
func (r *request) feedCursor() (kv.Cursor, error) {
	cursor := kv.Cursor(r.query.Get("after"))
	state, err := r.flag("state", false)
	if state && cursor != "" {
		return "", invalid("state cannot go with after")
	} else if state {
		cursor = kv.FromState
	}
	return cmp.Or(kv.Cursor(r.Header.Get("Last-Event-ID")), cursor), err
}

// feed streams a feed's commits. It reads up to the present first, so that a fault in the request
// gets its own status even if the feed is quiet.
func (h *handler) feed(w http.ResponseWriter, r *request) error {
	cursor, err := r.feedCursor()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	late := time.AfterFunc(r.timeout, cancel)
	defer late.Stop()
	s := &eventStream{reply: beginTransfer(budget.Of(h.db).Replies, w, r), headOnly: r.Method == http.MethodHead, began: func() { late.Stop() }}
	defer s.reply.end()

	send := func(opts ...kv.ChangesOption) error {
		for commit, err := range r.db.Changes(ctx, r.key, cursor, opts...) {
			if err != nil {
				return err
			}
			cursor = commit.Cursor
			data, err := json.Marshal(sentCommitOf(commit))
			if err = cmp.Or(err, s.write("id: %s\ndata: %s\n\n", cursor, data)); err != nil {
				return err
			}
		}
		return s.write(":\n\n")
	}
	if err = send(kv.UntilNow()); err != nil && !s.started {
		return err
	}
	if err == nil {
		var alive sync.WaitGroup
		alive.Go(func() {
			s.keepAlive(ctx)
			cancel()
		})
		err = send()
		cancel()
		alive.Wait()
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		data, _ := json.Marshal(httpErrorOf(err))         // Two strings always encode.
		_ = s.write("event: failure\ndata: %s\n\n", data) // The client may have gone.
	}
	return nil
}
