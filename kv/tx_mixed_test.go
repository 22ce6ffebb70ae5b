package kv_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func TestWhatMixedReadsLeadToIsARerun(t *testing.T) {
	reactions := map[string]func(tx *kv.Tx) error{
		"a panic":           func(*kv.Tx) error { panic("index out of range") },
		"a bad write":       func(tx *kv.Tx) error { return tx.Put("", nil) },
		"a conflict of own": func(*kv.Tx) error { return kv.ErrConflict },
		"an endless loop": func(tx *kv.Tx) error {
			for start := time.Now(); time.Since(start) < 5*time.Second; time.Sleep(time.Millisecond) {
				if _, err := tx.Get("a"); err != nil {
					return err
				}
			}
			t.Error("the loop was never stopped")
			return nil
		},
	}
	t.Parallel()
	c := eagerCluster(t, 1, nil)
	for _, db := range []*kv.DB{c.DB(0), dialAddrs(t, c.Addrs()...)} {
		for name, react := range reactions {
			for _, transact := range []func(context.Context, func(*kv.Tx) error) error{db.View, db.Update} {
				put(t, db, "a", "1")
				put(t, db, "b", "1")
				runs := 0
				err := transact(t.Context(), func(tx *kv.Tx) error {
					a, _ := tx.Get("a")
					if runs++; runs == 1 {
						put(t, db, "a", "2")
						put(t, db, "b", "2")
					}
					if b, _ := tx.Get("b"); string(a.Value) != string(b.Value) {
						return react(tx)
					}
					return nil
				})
				if err != nil || runs != 2 {
					t.Errorf("%s gave %v after %d runs", name, err, runs)
				}
			}
		}
	}
}

func TestPanicOnConsistentReadsReachesTheCaller(t *testing.T) {
	t.Parallel()
	db := openDir(t, t.TempDir())
	put(t, db, "a", "1")
	defer func() {
		if got := recover(); got != "a bug" {
			t.Errorf("recovered %v", got)
		}
		wantValue(t, db, "a", "1")
	}()
	_ = db.Update(t.Context(), func(tx *kv.Tx) error {
		_, err := tx.GetMany([]string{"a", "b"})
		must(t, errors.Join(err, tx.Put("a", []byte("2"))))
		panic("a bug")
	})
}

func TestEveryCallOfATxNoticesAnEndedContext(t *testing.T) {
	t.Parallel()
	db := openDir(t, t.TempDir())
	put(t, db, "a", "1")
	for name, call := range map[string]func(tx *kv.Tx) error{
		"Get":     func(tx *kv.Tx) error { _, err := tx.Get("a"); return err },
		"GetMany": func(tx *kv.Tx) error { _, err := tx.GetMany(nil); return err },
		"Put":     func(tx *kv.Tx) error { return tx.Put("a", nil) },
		"Delete":  func(tx *kv.Tx) error { return tx.Delete("a") },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		err := db.Update(ctx, func(tx *kv.Tx) error {
			_, err := tx.Get("a")
			must(t, err)
			cancel()
			if err := call(tx); !errors.Is(err, context.Canceled) {
				t.Errorf("%s gave %v", name, err)
			}
			panic("the error was ignored")
		})
		if wantErr(t, err, kv.ErrUnavailable); !strings.Contains(err.Error(), "the error was ignored") {
			t.Errorf("%q hides the panic", err)
		}
	}
}
