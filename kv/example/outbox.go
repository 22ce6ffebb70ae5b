package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// The outbox tells a webhook of every link that is made, removed or expires. It is a feed of the
// links' keys, so a message exists exactly if its change has committed, and none is skipped.
const (
	outboxFeed   = "outbox"
	outboxLock   = "outbox/lock"   // Its holder is the one instance that delivers.
	outboxCursor = "outbox/cursor" // How far delivery has come.
	outboxRetry  = time.Second
)

// A message is one event of the feed. After a failure it may be sent again, with the same version.
type message struct {
	Event   kv.EventKind `json:"event"`
	Version kv.Version   `json:"version,omitempty"`
	Link    link         `json:"link,omitzero"`
}

type outbox struct {
	db      *kv.DB
	webhook string
	log     *slog.Logger
}

// run delivers messages until ctx ends, whenever no other instance does.
func (o outbox) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := o.lead(ctx); ctx.Err() == nil {
			o.log.Warn("the outbox will try again", "err", err)
		}
		select {
		case <-time.After(outboxRetry):
		case <-ctx.Done():
		}
	}
}

// lead waits for the lock, and then delivers until that fails.
func (o outbox) lead(ctx context.Context) error {
	if err := o.db.CreateFeed(ctx, outboxFeed, kv.Prefix(urlPrefix)); err != nil {
		return err
	}
	lock, err := o.db.Lock(ctx, outboxLock)
	if err != nil {
		return err
	}
	defer release(lock)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lock.Context(), cancel)()

	cursor := kv.FromState // The webhook first gets a reset, and the links that there are.
	if saved, err := o.db.Get(ctx, outboxCursor); err == nil {
		cursor = kv.Cursor(saved.Value)
	} else if !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	if err = o.deliver(ctx, lock, cursor); errors.Is(err, kv.ErrFeedGone) {
		return o.deliver(ctx, lock, kv.FromState) // As after a day without delivery.
	}
	return err
}

// release lets the next instance take over at once. If that fails, the lock lapses by itself.
func release(lock *kv.Lock) {
	ctx, cancel := context.WithTimeout(context.Background(), outboxRetry)
	defer cancel()
	_ = lock.Unlock(ctx)
}

func (o outbox) deliver(ctx context.Context, lock *kv.Lock, from kv.Cursor) error {
	for commit, err := range o.db.Changes(ctx, outboxFeed, from) {
		if err != nil {
			return err
		}
		for _, event := range commit.Events {
			if err := o.post(ctx, message{event.Kind, commit.Version, linkOf(event.Cell)}); err != nil {
				return err
			}
		}
		err = o.db.Update(ctx, func(tx *kv.Tx) error {
			return errors.Join(tx.Holding(lock), tx.Put(outboxCursor, []byte(commit.Cursor)))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o outbox) post(ctx context.Context, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, o.webhook, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %s", response.Status)
	}
	return nil
}
