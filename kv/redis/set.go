package redis

import (
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A setting is what SET, or one of its older forms, is asked to do.
type setting struct {
	value              []byte
	ifAbsent, ifExists bool
	keepTTL            bool
	expiry             expiry
	get                bool // The reply is the old value.
	counted            bool // The reply is 1 or 0.
}

// setter makes a command of the SET family.
func setter(arity int, parse func(args [][]byte) (setting, error)) *command {
	return &command{
		arity: arity, keys: keySpec{step: 1}, flags: writes | blind,
		apply: func(t *txn, args [][]byte) error {
			s, err := parse(args)
			if err == nil {
				s.apply(t, args[1])
			}
			return err
		},
		op: func(args [][]byte) (kv.Op, func(*resp.Writer, kv.Result)) {
			s, err := parse(args)
			switch {
			case err != nil || s.get:
				return kv.Op{}, nil
			case s.counted:
				return s.op(args[1]), answerCounted
			}
			return s.op(args[1]), answerSet
		},
	}
}

func (s *setting) op(key []byte) kv.Op {
	var condition kv.WriteOption
	switch {
	case s.ifAbsent:
		condition = kv.IfAbsent()
	case s.ifExists:
		condition = kv.IfExists()
	}
	if s.keepTTL {
		return kv.PutOp(string(key), s.value, condition, kv.KeepTTL())
	}
	return kv.PutOp(string(key), s.value, condition, s.expiry.option())
}

func (s *setting) apply(t *txn, key []byte) {
	var res kv.Result
	if s.ifAbsent && t.has(key) || s.ifExists && !t.has(key) {
		res.Err = kv.ErrConditionFailed
	}
	switch {
	case s.get:
		showValue(&t.out, t.get(key))
	case s.counted:
		answerCounted(&t.out, res)
	default:
		answerSet(&t.out, res)
	}
	switch {
	case res.Err != nil:
	case s.keepTTL:
		t.replace(key, s.value)
	default:
		t.put(key, s.value, s.expiry)
	}
}

func answerSet(w *resp.Writer, res kv.Result) {
	if res.Err == nil {
		w.Status("OK")
	} else {
		w.Null()
	}
}

func answerCounted(w *resp.Writer, res kv.Result) { w.Bool(res.Err == nil) }

func parseSet(args [][]byte) (setting, error) {
	s := setting{value: args[2]}
	var timed timeOption
	var buf [longestWord]byte
	for rest := args[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := lower(&buf, rest[0]); string(option) {
		case "nx":
			s.ifAbsent = true
		case "xx":
			s.ifExists = true
		case "get":
			s.get = true
		case "keepttl":
			s.keepTTL = true
		default:
			if !timed.take(option, rest[1:]) {
				return s, errSyntax
			}
			rest = rest[1:]
		}
	}
	if s.ifAbsent && s.ifExists || s.keepTTL && timed.given() {
		return s, errSyntax
	}
	var err error
	s.expiry, err = timed.expiry("set")
	return s, err
}

func parseSetNX(args [][]byte) (setting, error) {
	return setting{value: args[2], ifAbsent: true, counted: true}, nil
}

func parseGetSet(args [][]byte) (setting, error) { return setting{value: args[2], get: true}, nil }

func parseSetEx(name string, u unit) func([][]byte) (setting, error) {
	return func(args [][]byte) (setting, error) {
		e, err := timeOption{u, args[2]}.expiry(name)
		return setting{value: args[3], expiry: e}, err
	}
}
