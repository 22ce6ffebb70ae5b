package cell

import (
	"errors"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

var sample = Cell{Value: []byte("v"), Version: 300, Expires: 1 << 60}

// Each field on its own must keep an op from being taken for a plain one.
func FuzzOp(f *testing.F) {
	codectest.Fuzz(f, (*Op).Write, (*Op).Read,
		Op{Action: Put, Key: "k", Cell: Cell{Value: []byte("v")}},
		Op{Action: Delete, Key: "k", If: IfExists},
		Op{Action: ArriveTombstone, Key: "k", Cell: Cell{Version: 1}},
		Op{Action: Expire, Key: "k", Cell: Cell{Expires: 1}},
		Op{Action: Put, Key: "k", TTL: 1},
		Op{Action: Put, Key: "k", KeepTTL: true},
		Op{Action: Add, Key: "k", Delta: -1},
		Op{Action: Arrive, Key: "k", From: 1023},
		Op{Action: Leave, Key: "k", To: 1})
}

func FuzzPage(f *testing.F) {
	codectest.Fuzz(f, (*Page).Write, (*Page).Read, Page{}, Page{Next: "c", Items: []Item{
		{Key: "a", Result: Result{Cell: sample, Grant: 7}},
		{Key: "b", Result: Result{Status: Elsewhere, Nest: 9, Number: -4, Err: fault.ErrUnavailable}},
	}})
}

func FuzzQuery(f *testing.F) {
	codectest.Fuzz(f, (*Query).Write, (*Query).Read, Query{}, Query{Range: Range{"a", "b"}, Limit: MaxPage, KeysOnly: true})
}

func TestLimitsAreExact(t *testing.T) {
	op := func(key, value int) error {
		return (&Op{Key: strings.Repeat("k", key), Cell: Cell{Value: make([]byte, value)}}).Validate()
	}
	for i, c := range [][2]error{
		{op(MaxKey, MaxValue), nil},
		{op(0, 1), fault.ErrInvalid},
		{op(MaxKey+1, 0), fault.ErrTooLarge},
		{op(1, MaxValue+1), fault.ErrTooLarge},
		{CheckTxn(MaxTxnKeys, MaxTxnBytes), nil},
		{CheckTxn(MaxTxnKeys+1, 0), fault.ErrTooLarge},
		{CheckTxn(1, MaxTxnBytes+1), fault.ErrTooLarge},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("case %d gave %v, want %v", i, c[0], c[1])
		}
	}
}
