package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// The links to each host have a secondary index, in the order of their making. The transactions
// that make and remove a link keep it up, and its keys expire with their link.
const (
	indexPrefix   = "host/"    // host/HOST/TIME/CODE has the code.
	indexedPrefix = "indexed/" // indexed/CODE has the link's key in the index.
)

func hostPrefix(host string) string { return indexPrefix + strings.ToLower(host) + "/" }

func addToIndex(tx *kv.Tx, l link) error {
	target, err := url.Parse(l.URL)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s%020d/%s", hostPrefix(target.Hostname()), time.Now().UnixNano(), l.Code)
	if err := tx.Put(key, []byte(l.Code), kv.ExpiresAt(l.Expires)); err != nil {
		return err
	}
	return tx.Put(indexedPrefix+l.Code, []byte(key), kv.ExpiresAt(l.Expires))
}

func removeFromIndex(tx *kv.Tx, code string) error {
	indexed, err := tx.Get(indexedPrefix + code)
	if errors.Is(err, kv.ErrNotFound) {
		return nil // It has expired a moment before its link.
	} else if err != nil {
		return err
	}
	return errors.Join(tx.Delete(string(indexed.Value)), tx.Delete(indexed.Key))
}

// A page is some links to one host, newest first.
type page struct {
	Links []link `json:"links"`
	Next  string `json:"next,omitempty"` // Asks for the older ones. Empty on the last page.
}

// list returns up to size links to host, from where an earlier page's Next left off. The index
// and the links are read at one moment.
func (s links) list(ctx context.Context, host, next string, size int) (p page, err error) {
	prefix := hostPrefix(host)
	entries := kv.Prefix(prefix)
	if next != "" {
		entries = entries.Before(prefix + next)
	}
	err = s.db.View(ctx, func(tx *kv.Tx) error {
		p = page{Links: []link{}}
		var keys []string
		for entry, err := range tx.Scan(entries, kv.Reverse(), kv.Limit(size)) {
			if err != nil {
				return err
			}
			if keys = append(keys, urlPrefix+string(entry.Value)); len(keys) == size {
				p.Next = strings.TrimPrefix(entry.Key, prefix)
			}
		}
		targets, err := tx.GetMany(keys)
		for _, target := range targets {
			if target.Version != 0 { // Otherwise it has expired a moment before its entry.
				p.Links = append(p.Links, linkOf(target))
			}
		}
		return err
	})
	return p, err
}
