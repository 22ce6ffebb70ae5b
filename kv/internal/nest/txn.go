package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// chaseAfter is the age at which a lock or a commit record is looked into. A transaction
// that is merely slow is left alone, so this can be short.
const chaseAfter = 200 * time.Millisecond

// A txnTable is what a keeper remembers of commits across nests, beside the replicated state.
type txnTable struct {
	latest uint64 // Number of the last transaction begun here in this term.
	// open counts, for each transaction anchored here in this term, what may still commit
	// it: its coordinator, and its proposed entry.
	open map[uint64]int
	// seen says when a lock or a commit record was first seen, or last chased.
	seen map[state.TxnID]time.Duration
}

func newTxnTable() txnTable {
	return txnTable{open: map[uint64]int{}, seen: map[state.TxnID]time.Duration{}}
}

func (t *txnTable) begin() uint64 {
	t.latest++
	t.open[t.latest] = 1
	return t.latest
}

func (t *txnTable) close(number uint64) {
	if t.open[number]--; t.open[number] <= 0 {
		delete(t.open, number)
	}
}

// isDue reports whether a transaction that is still unfinished is to be chased now.
func (t *txnTable) isDue(txn state.TxnID, now time.Duration) bool {
	at, seen := t.seen[txn]
	if !seen || now-at >= chaseAfter {
		t.seen[txn] = now
	}
	return seen && now-at >= chaseAfter
}

// Begin opens a transaction anchored in this nest, if the nest is served here. Its commit is
// accepted only until End, and only in this term.
func (n *Nest) Begin() (txn state.TxnID, ok bool) {
	ok = n.whileServing(func(k *keeper) { txn = state.TxnID{Anchor: k.id, Term: k.term, Number: k.txns.begin()} })
	return txn, ok
}

// End says that the coordinator of a transaction will propose nothing more.
func (n *Nest) End(txn state.TxnID) {
	n.asLeader(func(k *keeper) {
		if k.term == txn.Term {
			k.txns.close(txn.Number)
		}
	})
}

// txnStatus answers a keeper that holds locks of a transaction anchored here. Aborts are not
// recorded: a transaction is aborted if it has no commit record and can no longer get one.
func (k *keeper) txnStatus(txn state.TxnID) msg.TxnStatus {
	if _, ok := k.state.Committed()[txn]; ok {
		return msg.Committed
	}
	if txn.Term > k.term || txn.Term == k.term && k.txns.open[txn.Number] > 0 {
		return msg.Undecided
	}
	return msg.Aborted
}

// acceptPart takes on a nest's part in a transaction or a move.
func (k *keeper) acceptPart(c incoming, p *proposal) {
	cmd, txn := &c.Command, c.Command.Txn
	anchors := cmd.Step == state.Commit && txn != state.TxnID{}
	if anchors && (txn.Term != k.term || k.txns.open[txn.Number] == 0) {
		c.replyWithOutcome(msg.NotKeeper)
		return
	}
	// A part that only fetches waits for locks; see txn.Coordinator for why that cannot
	// deadlock. Any other is refused before it invalidates anything.
	waits := !slices.ContainsFunc(cmd.Ops, func(op cell.Op) bool { return op.Action != cell.Fetch })
	if k.yieldsToSpan(cmd) || k.holds.readersGoFirst(cmd.Spans, k.env.Clock.Mono()) {
		c.replyWithOutcome(msg.Busy)
		return
	}
	if i := slices.IndexFunc(cmd.Ops, func(op cell.Op) bool {
		return op.Action != cell.Leave && k.state.IsLocked(op.Key)
	}); i >= 0 && !waits && len(cmd.Spans) == 0 {
		results := make([]cell.Result, len(cmd.Ops))
		results[i].Status = cell.Locked
		c.reply(msg.Reply{Outcome: msg.Refused, Results: results})
		return
	}
	if anchors {
		k.txns.open[txn.Number]++
	}
	k.proposePart(c, p, waits, func(r msg.Reply) {
		if anchors {
			k.txns.close(txn.Number)
		}
		c.reply(r)
	})
}

func (k *keeper) proposePart(c incoming, p *proposal, waitsForLocks bool, reply func(msg.Reply)) {
	cmd := &c.Command
	ended := proposerFunc(func(out state.CommandResult, end msg.Outcome) {
		if end != msg.Served {
			reply(msg.Reply{Outcome: end})
			return
		}
		if !out.Refused {
			k.demand.countWrites(c.Request, out.Results)
			reply(msg.Reply{Results: out.Results, Version: out.Version, Redundancy: k.redundancy()})
			return
		}
		refusal := msg.Reply{Outcome: msg.Refused, Results: out.Results}
		i := slices.IndexFunc(out.Results, func(res cell.Result) bool { return res.Status == cell.Locked })
		if i >= 0 && k.yieldsToSpan(cmd) {
			reply(msg.Reply{Outcome: msg.Busy})
			return
		}
		if i < 0 || !waitsForLocks {
			reply(refusal)
			return
		}
		k.whenUnlocked(c.Command.Ops[i].Key, c.Command.Size(), func(woken bool) {
			if woken {
				k.proposePart(c, p, waitsForLocks, reply)
			} else {
				reply(refusal)
			}
		})
	})
	switch {
	case cmd.Batch != nil && cmd.Step == state.Prepare:
		k.give(cmd, reply)
	case len(cmd.Spans) > 0:
		k.proposeSpans(cmd, p, ended)
	default:
		k.submit(p, ended)
	}
}

// resolveOldTxns looks into the locks and commit records that have stood for a while, because
// a coordinator died or a message was lost.
func (k *keeper) resolveOldTxns(now time.Duration) {
	prepared, committed := k.state.Prepared(), k.state.Committed()
	for txn := range k.txns.seen {
		if _, locks := prepared[txn]; !locks && committed[txn] == nil {
			delete(k.txns.seen, txn)
		}
	}
	for txn := range prepared {
		if k.txns.isDue(txn, now) {
			k.env.Inquire(k.id, txn)
		}
	}
	for txn, others := range committed {
		if k.txns.isDue(txn, now) {
			k.env.Finish(txn, k.state.CommitVersion(txn), others)
		}
	}
}

// noteInheritedTxns has the locks and commit records that a new keeper finds grow old while
// it waits to serve.
func (k *keeper) noteInheritedTxns() {
	now := k.env.Clock.Mono()
	for txn := range k.state.Prepared() {
		k.txns.seen[txn] = now
	}
	for txn := range k.state.Committed() {
		k.txns.seen[txn] = now
	}
}
