package redis

import (
	"math"
	"math/big"
	"strconv"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// counterCommand makes a command of the INCR family. Outside MULTI the key's keeper
// does the adding, so clients that share a counter never conflict.
func counterCommand(arity int, sign int64) *command {
	return &command{
		arity: arity, keys: keySpec{1, 1}, flags: writes,
		apply: func(t *txn, args [][]byte) error {
			delta, err := parseDelta(args, sign)
			if err != nil {
				return err
			}
			return add(t, args[1], delta)
		},
		op: func(args [][]byte) (kv.Op, func(*resp.Writer, kv.Result)) {
			delta, err := parseDelta(args, sign)
			if err != nil {
				return kv.Op{}, nil
			}
			return kv.AddOp(string(args[1]), delta), replySum
		},
	}
}

func replySum(w *resp.Writer, res kv.Result) { w.Int(res.Sum) }

func parseDelta(args [][]byte, sign int64) (int64, error) {
	if len(args) == 2 {
		return sign, nil
	}
	switch n, ok := number.Int(args[2]); {
	case !ok:
		return 0, errNotInteger
	case sign < 0 && n == math.MinInt64:
		return 0, replyError("ERR decrement would overflow")
	default:
		return sign * n, nil
	}
}

func add(t *txn, key []byte, delta int64) error {
	c := t.get(key)
	n, ok := number.Int(c.Value)
	if !ok && c.Version != 0 {
		return errNotInteger
	}
	sum := n + delta
	if (sum < n) != (delta < 0) {
		return errOverflow
	}
	t.replace(key, strconv.AppendInt(nil, sum, 10))
	t.out.Int(sum)
	return nil
}

func incrByFloat(t *txn, args [][]byte) error {
	old, isFloat := new(big.Float), true
	if c := t.get(args[1]); c.Version != 0 {
		old, isFloat = number.Float(c.Value)
	}
	delta, ok := number.Float(args[2])
	if !ok || !isFloat {
		return errNotFloat
	}
	sum, ok := number.Sum(old, delta)
	if !ok {
		return replyError("ERR increment would produce NaN or Infinity")
	}
	t.replace(args[1], sum)
	t.out.Bulk(sum)
	return nil
}
