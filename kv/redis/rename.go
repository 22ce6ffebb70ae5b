package redis

import (
	"bytes"
)

const errNoSuchKey replyError = "ERR no such key"

func rename(t *txn, args [][]byte) error {
	if !t.has(args[1]) {
		return errNoSuchKey
	}
	if !bytes.Equal(args[1], args[2]) {
		t.move(args[1], args[2])
	}
	t.out.Status("OK")
	return nil
}

func renameNX(t *txn, args [][]byte) error {
	if !t.has(args[1]) {
		return errNoSuchKey
	}
	free := !t.has(args[2])
	if free {
		t.move(args[1], args[2])
	}
	t.out.Bool(free)
	return nil
}

func copyKey(t *txn, args [][]byte) (err error) {
	target, replace := t.call.database, false
	for rest := args[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := word(rest[0]); {
		case option == "replace":
			replace = true
		case option == "db" && len(rest) > 1:
			rest = rest[1:]
			if target, err = parseDatabase(rest[0]); err != nil {
				return err
			}
		default:
			return errSyntax
		}
	}
	from := args[1]
	to, err := target.storedKey(args[2][len(t.call.database.prefix()):])
	if err != nil {
		return err
	}
	if bytes.Equal(from, to) {
		return replyError("ERR source and destination objects are the same")
	}
	allowed := t.has(from) && (replace || !t.has(to))
	if allowed {
		t.copy(from, to)
	}
	t.out.Bool(allowed)
	return nil
}
