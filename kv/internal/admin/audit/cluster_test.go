package audit_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func TestAStuckLockIsNamedAndHoldsUpNoOtherKey(t *testing.T) {
	ctx := t.Context()
	stuck, freed := make(chan struct{}), make(chan struct{})
	free := sync.OnceFunc(func() { close(freed) })
	hang := sync.OnceFunc(func() { close(stuck); <-freed })
	db := kvtest.New(t, kvtest.Options{
		Nodes:  1,
		Config: func(_ int, c *kv.Config) { c.Nests, c.Lease = 2, 300*time.Millisecond },
		Hooks: func(_ int, k *kvtest.Hooks) {
			k.Point = func(name string) error {
				if name == "transaction/prepared" {
					hang()
				}
				return nil
			}
		},
	}).DB(0)
	var keys [2]string
	for i := 0; keys[0] == "" || keys[1] == ""; i++ {
		key := "held/" + strconv.Itoa(i)
		keys[kvtest.Home(key, 2)] = key
	}
	var transaction sync.WaitGroup
	defer transaction.Wait()
	defer free()
	transaction.Go(func() {
		if err := db.Update(ctx, func(tx *kv.Tx) error { return errors.Join(tx.Put(keys[0], nil), tx.Put(keys[1], nil)) }); err != nil {
			t.Error(err)
		}
	})
	<-stuck

	var file bytes.Buffer
	briefly, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := db.Backup(briefly, &file); !errors.Is(err, kv.ErrUnavailable) || file.Len() > 0 {
		t.Fatalf("a backup wrote %d bytes past a lock: %v", file.Len(), err)
	}
	if _, err := db.Put(ctx, "other", nil); err != nil {
		t.Fatal(err)
	}
	report, err := db.Check(ctx)
	if all := strings.Join(report.Problems, "\n"); err != nil || report.Locks != 1 || report.Cells != 1 ||
		!strings.Contains(all, `old lock on key "held/`) || !strings.Contains(all, "not compared") {
		t.Fatalf("%+v, %v", report, err)
	}

	free()
	transaction.Wait()
	if report, err := db.Check(ctx); err != nil || len(report.Problems) > 0 || report.Cells != 3 {
		t.Fatalf("%+v, %v", report, err)
	}
}
