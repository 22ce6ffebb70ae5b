package load

import (
	"bytes"
	"context"
)

// A TransferStore is a Store that can run workload T. In one transaction, Transfer reads two
// different keys and writes what [Transfer] makes of their values. It tries again after a conflict.
type TransferStore interface {
	Transfer(ctx context.Context, from, to string) error
}

// Transfer returns copies of two values, with one unit moved from the first to the second.
// A value's balance is its first byte, and wraps around.
func Transfer(from, to []byte) (debited, credited []byte, _ error) {
	if len(from) == 0 || len(to) == 0 {
		return nil, nil, errShort
	}
	debited, credited = bytes.Clone(from), bytes.Clone(to)
	debited[0]--
	credited[0]++
	return debited, credited, nil
}
