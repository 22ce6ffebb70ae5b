package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// pendingSpans has the spans of the commands that a keeper has accepted and not yet seen applied.
// No key in them is newly prepared, so a stream of short locks cannot starve a span. No copy is
// granted of a key in one that may change.
type pendingSpans map[*proposal]state.Spans

func (claims pendingSpans) contain(key string) bool {
	for _, spans := range claims {
		if spans.Contains(key) {
			return true
		}
	}
	return false
}

func (claims pendingSpans) mayChange(key string) bool {
	for _, spans := range claims {
		if mayChange(spans, key) {
			return true
		}
	}
	return false
}

func mayChange(spans state.Spans, key string) bool {
	return slices.ContainsFunc(spans, func(p state.Span) bool { return p.Changes && p.Contains(key) })
}

// yieldsToSpan reports whether a part of a transaction should be sent again later, because a
// span is in its way. That is no conflict: nothing that the transaction has read need have changed.
// A fetch does not wait for a span either, whose owner may be waiting for the fetch's other locks.
func (k *keeper) yieldsToSpan(c *state.Command) bool {
	return slices.ContainsFunc(c.Ops, func(op cell.Op) bool {
		return k.state.IsSpanLocked(op.Key) || c.Step == state.Prepare && k.pendingSpans.contain(op.Key)
	})
}

// proposeSpans proposes p, which is the command c with spans, once the locks on keys in them have
// gone and their copies are recalled. It ends with msg.Busy if a lock stays, or is another span.
func (k *keeper) proposeSpans(c *state.Command, p *proposal, ended proposerFunc) {
	spans, txn, opKeys := c.Spans, c.Txn, slices.Clip(p.keys)
	k.pendingSpans[p] = spans
	finish := func(out state.CommandResult, end msg.Outcome) {
		delete(k.pendingSpans, p)
		ended(out, end)
	}
	var try func(woken bool)
	try = func(woken bool) {
		key, locked := k.state.LockIn(spans, txn)
		switch {
		case !woken || k.phase != serving || locked && key == "":
			finish(state.CommandResult{}, msg.Busy)
		case locked:
			k.park(key, try)
		default:
			p.keys = append(opKeys, k.grants.Keys(func(key string) bool { return mayChange(spans, key) })...)
			k.submit(p, proposerFunc(func(out state.CommandResult, end msg.Outcome) {
				// A prepare that was accepted before the claim may have come first.
				if _, locked := k.state.LockIn(spans, txn); out.Refused && locked {
					try(true)
				} else {
					finish(out, end)
				}
			}))
		}
	}
	try(true)
}

// spansUnlocked does for the keys in spans what is done when a single key is unlocked.
func (k *keeper) spansUnlocked(spans state.Spans) {
	for _, key := range k.grants.Keys(spans.Contains) {
		k.refreshCopies(key)
	}
	var waitedFor []string
	for key := range k.parked {
		if spans.Contains(key) {
			waitedFor = append(waitedFor, key)
		}
	}
	for _, key := range waitedFor {
		k.unpark(key)
	}
}
