package watch

import (
	"context"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// stepTimeout is how long a node tries to reach the keepers before its watches say that they are
// cut off. It spans an election and a new keeper's wait.
const stepTimeout = 10 * time.Second

// readTimeout is how long a read is tried before the watch makes sure that it is not cut off.
const readTimeout = 5 * time.Second

var (
	errMissed  = errors.New("changes may have been missed")
	errStopped = errors.New("the consumer has stopped")
)

// A watch is one call of Watch.
type watch struct {
	hub   *Hub
	ctx   context.Context
	end   context.CancelCauseFunc
	keys  cell.Range
	yield func(cell.Event) bool
	inbox *inbox
	told  told
	// charged is what the hub's meter counts for the watch, beside its inbox.
	charged int
}

// Watch reports the state of keys and its changes, until yield returns false.
func (h *Hub) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	w := &watch{hub: h, keys: keys, yield: yield, inbox: newInbox(maxInbox, h.data)}
	w.ctx, w.end = context.WithCancelCause(ctx)
	defer w.end(nil)
	remove, err := h.add(w)
	if err != nil {
		return err
	}
	defer remove()
	for err = w.run(false); errors.Is(err, errMissed); {
		err = w.run(true)
	}
	switch ended := retry.Ended(ctx, h.router.Life); {
	case errors.Is(err, errStopped):
		return nil
	case ended != nil:
		return ended
	}
	return err
}

// run lists the keys and then follows them, until that fails.
func (w *watch) run(reset bool) error {
	if err := w.awaitRound(); err != nil {
		return err
	}
	w.inbox.take() // The listing will show what came of these changes.
	w.told = told{whole: w.keys}
	if reset && !w.yield(cell.Event{Kind: cell.EventReset}) {
		return errStopped
	}
	err := w.list()
	for err == nil {
		select {
		case <-w.inbox.wake:
			err = w.follow()
		case <-w.ctx.Done():
			err = context.Cause(w.ctx)
		}
	}
	return err
}

// awaitRound returns once the inbox has every change that any read so far may have seen.
func (w *watch) awaitRound() error {
	select {
	case <-w.hub.subscription.nextRound():
	case <-w.ctx.Done():
	}
	return context.Cause(w.ctx)
}

// read calls fn in its turn. While the keepers answer, it waits for a locked key as long as it takes.
func (w *watch) read(fn func(ctx context.Context) error) error {
	for {
		select {
		case w.hub.reads <- struct{}{}:
		case <-w.ctx.Done():
			return context.Cause(w.ctx)
		}
		ctx, cancel := context.WithTimeout(w.ctx, readTimeout)
		err := fn(ctx)
		interrupted := err != nil && ctx.Err() != nil
		cancel()
		if <-w.hub.reads; !interrupted {
			return err
		}
		if err := w.awaitRound(); err != nil {
			return err
		}
	}
}

// list delivers the present state.
func (w *watch) list() error {
	for q := (cell.Query{Range: w.keys}); ; {
		var page cell.Page
		err := w.read(func(ctx context.Context) (err error) {
			q.Limit = w.hub.data.keysPerRead(1024)
			page, err = w.hub.router.Scan(ctx, q)
			bytes := 0
			for i := range page.Items {
				bytes += len(page.Items[i].Key) + len(page.Items[i].Value)
			}
			w.charge(bytes)
			return err
		})
		for i := 0; err == nil && i < len(page.Items); i++ {
			err = w.deliver(page.Items[i].Key, page.Items[i].Cell)
		}
		if err != nil {
			return err
		}
		if q.Start = page.Next; q.Start == "" {
			w.charge(0)
			return w.emit(cell.Event{Kind: cell.EventSynced})
		}
		if err := w.forgetIfFull(q.Range); err != nil {
			return err
		}
	}
}

// follow delivers the state of the keys in the inbox.
func (w *watch) follow() error {
	changes, missed := w.inbox.take()
	if missed {
		return errMissed
	}
	taken := 0
	for _, c := range changes {
		taken += c.size()
	}
	for len(changes) > 0 {
		keys := make([]string, min(len(changes), w.hub.data.keysPerRead(512)))
		for i := range keys {
			keys[i] = changes[i].Key
		}
		var cells []cell.Cell
		err := w.read(func(ctx context.Context) (err error) {
			cells, err = w.hub.router.Inspect(ctx, keys, false)
			bytes := taken
			for i := range cells {
				bytes += len(cells[i].Value)
			}
			w.charge(bytes)
			return err
		})
		if err == nil {
			err = w.recallAbsent(changes, cells)
		}
		for i := 0; err == nil && i < len(cells); i++ {
			err = w.deliver(keys[i], cells[i])
		}
		if err != nil {
			return err
		}
		changes = changes[len(cells):]
	}
	return w.forgetIfFull(cell.NoKeys)
}

// laterChanges returns the changes in the inbox, once it has all that any read so far may have seen.
func (w *watch) laterChanges() (map[string]change, error) {
	if err := w.awaitRound(); err != nil {
		return nil, err
	}
	later, missed := w.inbox.peek()
	if missed {
		return nil, errMissed
	}
	return later, nil
}

// recallAbsent finds the forgotten keys that have come and gone unseen, of which no delete must be
// reported. cells are what was read for the first changes.
func (w *watch) recallAbsent(changes []change, cells []cell.Cell) (err error) {
	var later map[string]change
	for i, c := range changes[:len(cells)] {
		if _, known := w.told.version(c.Key); known || cells[i].Version != 0 {
			continue
		}
		if later == nil { // The key's first edit may still be on its way from another nest.
			if later, err = w.laterChanges(); err != nil {
				return err
			}
		}
		if !c.with(later[c.Key]).existed() {
			w.told.set(c.Key, 0)
		}
	}
	return nil
}

// forgetIfFull bounds the watch's memory. unlisted has the keys that its listing has yet to reach.
func (w *watch) forgetIfFull(unlisted cell.Range) error {
	defer w.charge(0)
	if w.told.bytes < maxToldBytes && (w.told.bytes < spareBytes || !w.hub.data.isShort()) {
		return nil
	}
	changed, err := w.laterChanges()
	if err == nil {
		w.told.keepOnly(changed, unlisted)
	}
	return err
}

// deliver reports the state of key, unless the consumer has it already.
func (w *watch) deliver(key string, c cell.Cell) error {
	if last, known := w.told.version(key); known && last == c.Version {
		return nil
	}
	w.told.set(key, c.Version)
	e := cell.Event{Kind: cell.EventPut, Item: cell.Item{Key: key, Result: cell.Result{Cell: c}}}
	if c.Version == 0 {
		e.Kind = cell.EventDelete
	}
	return w.emit(e)
}

func (w *watch) emit(e cell.Event) error {
	if !w.yield(e) {
		return errStopped
	}
	return nil
}
