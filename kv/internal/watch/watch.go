package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// stepTimeout is how long a watch waits to subscribe, or for one read, before it
// says that it is cut off. It spans an election and a new keeper's wait.
const stepTimeout = 10 * time.Second

var (
	errBroken  = errors.New("changes may have been missed")
	errNewNest = errors.New("a nest has opened that this node has yet to hear of")
	errStopped = errors.New("the consumer has stopped")
)

// Watch reports the state of keys and its changes, until yield returns false.
func (h *Hub) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	for again := false; ; again = true {
		w := watch{Hub: h, ctx: ctx, keys: keys, yield: yield, delivered: map[string]uint64{}}
		err := w.run(again)
		switch {
		case errors.Is(err, errStopped):
			return nil
		case retry.Ended(ctx, h.router.Life) != nil:
			return retry.Ended(ctx, h.router.Life)
		case !errors.Is(err, errBroken):
			return err
		}
	}
}

// A watch is one subscription, from its listing to its end.
type watch struct {
	*Hub
	ctx   context.Context
	keys  cell.Range
	yield func(cell.Event) bool

	// delivered has the version last delivered of each present key, up to
	// maxDeliveredBytes. Once it has overflowed, a key that it lacks is delivered whenever
	// a keeper signals it, whether its state differs or not.
	delivered      map[string]uint64
	deliveredBytes int
	overflowed     bool
}

const maxDeliveredBytes = 16 << 20

func (w *watch) run(reset bool) error {
	id, in := w.open()
	defer w.close(id)
	end, err := w.subscribe(id, in)
	defer end()
	if err == nil && reset {
		err = w.emit(cell.Event{Kind: cell.EventReset})
	}
	if err == nil {
		err = w.list()
	}
	for err == nil {
		select {
		case <-in.wake:
		case <-w.ctx.Done():
			return w.ctx.Err()
		case <-w.router.Life.Done():
			return context.Cause(w.router.Life)
		}
		changed, broken := in.take()
		if broken {
			return errBroken
		}
		err = w.reread(changed)
	}
	return err
}

// step bounds one exchange with the cluster. The deadline is not the caller's, so the
// error does not match context.DeadlineExceeded.
func (w *watch) step(fn func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout+w.router.Cluster.Settings().Lease)
	defer cancel()
	err := fn(ctx)
	if err != nil && ctx.Err() != nil {
		return fault.Unavailable(errors.New("the watch is cut off from the cluster: " + err.Error()))
	}
	return err
}

// subscribe asks every nest for signals, since a cell may move to any. A keeper ends the
// subscription before a cell leaves for a nest that was opened later. subscribe
// returns the function that ends the subscription.
func (w *watch) subscribe(id uint64, in *inbox) (end func(), err error) {
	var requests []msg.Request
	var answers []route.Answer
	err = w.step(func(ctx context.Context) (err error) {
		var loop retry.Loop
		for loop.Next(ctx, w.router.Life, w.router.Cluster.Changed()) {
			nests := w.router.Cluster.Nests()
			requests = make([]msg.Request, len(nests.Open))
			for i, nest := range nests.Open {
				requests[i] = msg.Request{Verb: msg.Subscribe, Nest: nest, Watch: id, Query: cell.Query{Range: w.keys}, Openings: nests.Openings}
			}
			answers, err = w.router.AskAll(ctx, requests)
			if !slices.ContainsFunc(answers, func(a route.Answer) bool { return a.Openings > nests.Openings }) {
				return err
			}
			loop.BackOff(errNewNest)
		}
		return loop.Err()
	})
	var stops []func() bool
	for _, a := range answers {
		if a.Conn != nil {
			stops = append(stops, context.AfterFunc(a.Conn.Context(), func() { in.add("") }))
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
		// A keeper that did not answer is told when it next sends a signal.
		for i := range requests {
			s := msg.Signal{ToKeeper: true, Nest: requests[i].Nest, Watch: id}
			if i < len(answers) && answers[i].Conn != nil {
				msg.Remote{Conn: answers[i].Conn, Buffers: w.router.Buffers}.Signal(s)
			} else {
				w.unsubscribe(s)
			}
		}
	}, err
}

// list delivers the present state.
func (w *watch) list() error {
	for q := (cell.Query{Range: w.keys, Limit: 1024}); ; {
		var page cell.Page
		err := w.step(func(ctx context.Context) (err error) {
			page, err = w.router.Scan(ctx, q)
			return err
		})
		for i := 0; err == nil && i < len(page.Items); i++ {
			err = w.deliver(page.Items[i].Key, page.Items[i].Cell)
		}
		if err != nil {
			return err
		}
		if q.Start = page.Next; q.Start == "" {
			return w.emit(cell.Event{Kind: cell.EventSynced})
		}
	}
}

func (w *watch) reread(keys []string) error {
	for len(keys) > 0 {
		var cells []cell.Cell
		err := w.step(func(ctx context.Context) (err error) {
			cells, err = w.router.Inspect(ctx, keys[:min(len(keys), 512)], false)
			return err
		})
		for i := 0; err == nil && i < len(cells); i++ {
			err = w.deliver(keys[i], cells[i])
		}
		if err != nil {
			return err
		}
		keys = keys[len(cells):]
	}
	return nil
}

// deliver reports the state of key, if it differs from what was last delivered.
func (w *watch) deliver(key string, c cell.Cell) error {
	last, listed := w.delivered[key]
	if last == c.Version && (listed || !w.overflowed) {
		return nil
	}
	e := cell.Event{Kind: cell.EventPut, Item: cell.Item{Key: key, Result: cell.Result{Cell: c}}}
	switch size := len(key) + 48; {
	case c.Version == 0:
		e.Kind = cell.EventDelete
		if delete(w.delivered, key); listed {
			w.deliveredBytes -= size
		}
	case listed:
		w.delivered[key] = c.Version
	case w.deliveredBytes < maxDeliveredBytes:
		w.delivered[key] = c.Version
		w.deliveredBytes += size
	default:
		w.overflowed = true
	}
	return w.emit(e)
}

func (w *watch) emit(e cell.Event) error {
	if !w.yield(e) {
		return errStopped
	}
	return nil
}
