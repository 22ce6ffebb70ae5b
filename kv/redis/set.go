package redis

import (
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// setArgs holds the parsed arguments of SET, or of one of its older forms.
type setArgs struct {
	value              []byte
	ifAbsent, ifExists bool
	keepTTL            bool
	expiry             expiry
	get                bool // The reply is the old value.
	intReply           bool // The reply is 1 or 0.
}

// setCommand makes a command of the SET family.
func setCommand(arity int, parse func(args [][]byte) (setArgs, error)) *command {
	return &command{
		arity: arity, keys: keySpec{1, 1}, flags: writes,
		blind: func(args [][]byte) bool {
			s, _ := parse(args)
			return !s.ifAbsent && !s.ifExists && !s.keepTTL && !s.get
		},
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
			case s.intReply:
				return s.op(args[1]), replyOneOrZero
			}
			return s.op(args[1]), replyOKOrNull
		},
	}
}

func (s *setArgs) op(key []byte) kv.Op {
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

func (s *setArgs) apply(t *txn, key []byte) {
	var res kv.Result
	if s.ifAbsent && t.has(key) || s.ifExists && !t.has(key) {
		res.Err = kv.ErrConditionFailed
	}
	switch {
	case s.get:
		replyValue(&t.out, t.get(key))
	case s.intReply:
		replyOneOrZero(&t.out, res)
	default:
		replyOKOrNull(&t.out, res)
	}
	switch {
	case res.Err != nil:
	case s.keepTTL:
		t.replace(key, s.value)
	default:
		t.put(key, s.value, s.expiry)
	}
}

func replyOKOrNull(w *resp.Writer, res kv.Result) {
	if res.Err == nil {
		w.Status("OK")
	} else {
		w.Null()
	}
}

func replyOneOrZero(w *resp.Writer, res kv.Result) { w.Bool(res.Err == nil) }

func parseSet(args [][]byte) (setArgs, error) {
	s := setArgs{value: args[2]}
	var timed timeOption
	var buf [maxWordBytes]byte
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

func parseSetNX(args [][]byte) (setArgs, error) {
	return setArgs{value: args[2], ifAbsent: true, intReply: true}, nil
}

func parseGetSet(args [][]byte) (setArgs, error) { return setArgs{value: args[2], get: true}, nil }

func parseSetEx(name string, u unit) func([][]byte) (setArgs, error) {
	return func(args [][]byte) (setArgs, error) {
		e, err := timeOption{u, args[2]}.expiry(name)
		return setArgs{value: args[3], expiry: e}, err
	}
}
