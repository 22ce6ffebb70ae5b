package redis

import (
	"slices"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

func replyValue(w *resp.Writer, c kv.Cell) {
	if c.Version == 0 {
		w.Null()
	} else {
		w.Bulk(c.Value)
	}
}

func replyLength(w *resp.Writer, c kv.Cell) { w.Int(int64(len(c.Value))) }

func replyExists(w *resp.Writer, c kv.Cell) { w.Bool(c.Version != 0) }

func replyType(w *resp.Writer, c kv.Cell) {
	if c.Version == 0 {
		w.Status("none")
	} else {
		w.Status("string")
	}
}

func getDel(t *txn, args [][]byte) error {
	if replyValue(&t.out, t.get(args[1])); t.has(args[1]) {
		t.delete(args[1])
	}
	return nil
}

func getEx(t *txn, args [][]byte) error {
	var timed timeOption
	var persist bool
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch option := word(rest[0]); {
		case option == "persist":
			persist = true
		case timed.take([]byte(option), rest[1:]):
			rest = rest[1:]
		default:
			return errSyntax
		}
	}
	if persist && timed.given() {
		return errSyntax
	}
	c := t.get(args[1])
	if c.Version != 0 && (timed.given() || persist && !c.Expires.IsZero()) {
		e, err := timed.expiry("getex")
		if err != nil {
			return err
		}
		t.put(args[1], c.Value, e)
	}
	replyValue(&t.out, c)
	return nil
}

func appendValue(t *txn, args [][]byte) error {
	old := t.get(args[1]).Value
	size := len(old) + len(args[2])
	if size > kv.MaxValueBytes {
		return valueTooLarge(size)
	}
	// old may be a queued argument that the next attempt needs again. That is safe,
	// because append does not change the bytes within old.
	t.replace(args[1], append(old, args[2]...))
	t.out.Int(int64(size))
	return nil
}

func getRange(t *txn, args [][]byte) error {
	first, firstOK := number.Int(args[2])
	last, lastOK := number.Int(args[3])
	if !firstOK || !lastOK {
		return errNotInteger
	}
	value := t.get(args[1]).Value
	size := int64(len(value))
	fromStart := func(offset int64) int64 {
		if offset < 0 {
			return max(size+offset, 0)
		}
		return offset
	}
	if start, end := fromStart(first), min(fromStart(last), size-1); start > end || last < first && first < 0 {
		t.out.Text("")
	} else {
		t.out.Bulk(value[start : end+1])
	}
	return nil
}

func setRange(t *txn, args [][]byte) error {
	offset, ok := number.Int(args[2])
	value, patch := t.get(args[1]).Value, args[3]
	switch {
	case !ok:
		return errNotInteger
	case offset < 0:
		return replyError("ERR offset is out of range")
	case len(patch) == 0:
	case offset > int64(kv.MaxValueBytes-len(patch)):
		return replyError("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	case t.mayMake(max(len(value), int(offset)+len(patch))):
		patched := make([]byte, max(len(value), int(offset)+len(patch)))
		copy(patched, value)
		copy(patched[offset:], patch)
		value = patched
		t.replace(args[1], value)
	}
	t.out.Int(int64(len(value)))
	return nil
}

func mget(t *txn, args [][]byte) error {
	t.out.Array(len(args) - 1)
	for _, key := range args[1:] {
		if replyValue(&t.out, t.get(key)); t.failed() {
			break
		}
	}
	return nil
}

func mset(t *txn, args [][]byte) error {
	if len(args)%2 == 0 {
		return wrongArity("mset")
	}
	putPairs(t, args[1:])
	t.out.Status("OK")
	return nil
}

func msetNX(t *txn, args [][]byte) error {
	if len(args)%2 == 0 {
		return wrongArity("msetnx")
	}
	for pair := range slices.Chunk(args[1:], 2) {
		if t.has(pair[0]) {
			t.out.Int(0)
			return nil
		}
	}
	putPairs(t, args[1:])
	t.out.Int(1)
	return nil
}

func putPairs(t *txn, pairs [][]byte) {
	for pair := range slices.Chunk(pairs, 2) {
		t.put(pair[0], pair[1], expiry{})
	}
}

func exists(t *txn, args [][]byte) error {
	var n int64
	for _, key := range args[1:] {
		if t.has(key) {
			n++
		}
	}
	t.out.Int(n)
	return nil
}

func del(t *txn, args [][]byte) error {
	var n int64
	for _, key := range args[1:] {
		if t.has(key) {
			t.delete(key)
			n++
		}
	}
	t.out.Int(n)
	return nil
}

func delOp(args [][]byte) (kv.Op, func(*resp.Writer, kv.Result)) {
	if len(args) > 2 {
		return kv.Op{}, nil
	}
	return kv.DeleteOp(string(args[1])), func(w *resp.Writer, res kv.Result) { w.Bool(res.Deleted) }
}
