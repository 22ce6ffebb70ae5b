package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// A link is two keys. Its URL is read often and never changes, so every busy
// instance soon holds a copy and redirects from memory. Its counter is written
// often, and moves to the instance that writes it most. In one value, each click
// would have to refresh all those copies.
const (
	urlPrefix    = "url/"
	clicksPrefix = "clicks/"
)

// counterGrace is how long a counter outlives its link. A click that is still on
// its way would otherwise make a new counter, and that one would never expire.
const counterGrace = time.Minute

var errTaken = errors.New("that code is taken")

type link struct {
	Code    string    `json:"code"`
	URL     string    `json:"url,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

func linkOf(c kv.Cell) link {
	return link{Code: strings.TrimPrefix(c.Key, urlPrefix), URL: string(c.Value), Expires: c.Expires}
}

// links keeps the links in the database.
type links struct{ db *kv.DB }

// create makes all of a link's keys or none. Of instances that race for a code, one wins.
func (s links) create(ctx context.Context, l link) error {
	counterExpires := l.Expires
	if !l.Expires.IsZero() {
		counterExpires = l.Expires.Add(counterGrace)
	}
	return s.db.Update(ctx, func(tx *kv.Tx) error {
		if _, err := tx.Get(urlPrefix + l.Code); err == nil {
			return errTaken
		} else if !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		if err := tx.Put(urlPrefix+l.Code, []byte(l.URL), kv.ExpiresAt(l.Expires)); err != nil {
			return err
		}
		if err := addToIndex(tx, l); err != nil {
			return err
		}
		return tx.Put(clicksPrefix+l.Code, []byte("0"), kv.ExpiresAt(counterExpires))
	})
}

func (s links) find(ctx context.Context, code string) (link, error) {
	c, err := s.db.Get(ctx, urlPrefix+code)
	return linkOf(c), err
}

// click counts a visit. Add never conflicts, however many instances call it.
func (s links) click(ctx context.Context, code string) error {
	_, err := s.db.Add(ctx, clicksPrefix+code, 1)
	return err
}

// describe returns a link and its clicks as they were at one moment.
func (s links) describe(ctx context.Context, code string) (l link, clicks int64, err error) {
	err = s.db.View(ctx, func(tx *kv.Tx) error {
		target, err := tx.Get(urlPrefix + code)
		if err != nil {
			return err
		}
		counter, err := tx.Get(clicksPrefix + code)
		if err != nil {
			return err
		}
		l = linkOf(target)
		clicks, err = strconv.ParseInt(string(counter.Value), 10, 64)
		return err
	})
	return l, clicks, err
}

func (s links) remove(ctx context.Context, code string) error {
	return s.db.Update(ctx, func(tx *kv.Tx) error {
		if _, err := tx.Get(urlPrefix + code); err != nil {
			return err
		}
		if err := tx.Delete(urlPrefix + code); err != nil {
			return err
		}
		if err := removeFromIndex(tx, code); err != nil {
			return err
		}
		return tx.Put(clicksPrefix+code, []byte("0"), kv.TTL(counterGrace))
	})
}

// watch tells of the present links, and then of those that any instance makes
// or removes and those that expire, until ctx ends or tell fails.
func (s links) watch(ctx context.Context, tell func(kv.EventKind, link) error) error {
	for event, err := range s.db.Watch(ctx, kv.Prefix(urlPrefix)) {
		if err == nil {
			err = tell(event.Kind, linkOf(event.Cell))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
