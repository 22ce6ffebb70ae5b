package main

import (
	"bytes"
	"errors"

	"github.com/pogokv/pogokv/bench/load"
)

// scanned takes the rows of a peer's scan. It copies each, as PogoKV does for its caller.
type scanned struct {
	rows  int
	key   string
	value []byte
}

// add returns how many rows there have been.
func (s *scanned) add(key, value []byte) int {
	s.rows, s.key, s.value = s.rows+1, string(key), bytes.Clone(value)
	return s.rows
}

// err reports a scan that found nothing, though each starts at a key that exists.
func (s *scanned) err() error {
	if s.key == "" || len(s.value) == 0 {
		return errMissing
	}
	return nil
}

// readTransfer reads the two keys of a transfer, and returns their new values.
func readTransfer(from, to string, get func(key string) ([]byte, error)) (debited, credited []byte, _ error) {
	a, fromErr := get(from)
	b, toErr := get(to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, nil, err
	}
	return load.Transfer(a, b)
}
