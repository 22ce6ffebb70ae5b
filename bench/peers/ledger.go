package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/pogokv/pogokv/bench/load"
)

// A ledger knows what each of many keys may hold. A value follows from its key's number and a
// version, which counts the puts. A key has one put at a time, and none after one that failed,
// which may still land.
type ledger struct {
	valueSize int
	keys      []struct{ tried, acknowledged atomic.Uint32 }
}

const versionSize = 4

func newLedger(keys, valueSize int) *ledger {
	return &ledger{max(valueSize, versionSize), make([]struct{ tried, acknowledged atomic.Uint32 }, keys)}
}

// ledgerKey names keys in the order of their numbers.
func ledgerKey(i int) string { return fmt.Sprintf("bench-large/%012d", i) }

func (l *ledger) value(i int, version uint32) []byte {
	value, random := binary.BigEndian.AppendUint32(make([]byte, 0, l.valueSize+8), version), rand.NewPCG(uint64(i), uint64(version))
	for len(value) < l.valueSize {
		value = binary.BigEndian.AppendUint64(value, random.Uint64())
	}
	return value[:l.valueSize]
}

// check returns an error unless key i may hold value, for a read that began when oldest was acknowledged.
func (l *ledger) check(i int, oldest uint32, value []byte) error {
	if len(value) == l.valueSize {
		version := binary.BigEndian.Uint32(value)
		if version < oldest {
			return fmt.Errorf("a write is lost: %s has version %d, after %d was acknowledged", ledgerKey(i), version, oldest)
		} else if version <= l.keys[i].tried.Load() && bytes.Equal(value, l.value(i, version)) {
			return nil
		}
	}
	return fmt.Errorf("%s holds %d bytes that were never written to it", ledgerKey(i), len(value))
}

// A checkedStore sends each call to a random key of a ledger, and checks what it reads.
type checkedStore struct {
	*ledger
	store load.Store
	fail  func(error) // Is told of a wrong value.
}

func (c checkedStore) Get(ctx context.Context, _ string) ([]byte, error) {
	i := rand.N(len(c.keys))
	oldest := c.keys[i].acknowledged.Load()
	value, err := c.store.Get(ctx, ledgerKey(i))
	if err == nil {
		if err = c.check(i, oldest, value); err != nil {
			c.fail(err)
		}
	}
	return value, err
}

func (c checkedStore) Put(ctx context.Context, _ string, _ []byte) error {
	for ctx.Err() == nil {
		i := rand.N(len(c.keys))
		if version := c.keys[i].acknowledged.Load() + 1; c.keys[i].tried.CompareAndSwap(version-1, version) {
			err := c.store.Put(ctx, ledgerKey(i), c.value(i, version))
			if err == nil {
				c.keys[i].acknowledged.Store(version)
			}
			return err
		}
	}
	return ctx.Err()
}
