package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// attempts is a keeper's part in commits across nests.
type attempts struct {
	latest uint64
	// preparing counts the prepares that are accepted and not yet answered.
	preparing int
	// open counts, for each attempt anchored here in this term, what may still
	// commit it: its coordinator, and its proposed entry.
	open map[uint64]int
	// since says when a lock or a commit record was first seen, or last chased.
	since map[state.Attempt]time.Duration
}

// chaseAfter is the age at which a lock or a commit record is looked into. An
// attempt that is merely slow is told to wait, so this can be short.
const chaseAfter = 200 * time.Millisecond

// Begin opens an attempt anchored in this nest, if it is served here. Its commit
// is accepted only until End, and only in this term.
func (n *Nest) Begin() (a state.Attempt, ok bool) {
	ok = n.withKeeper(func(k *keeper) {
		k.attempts.latest++
		k.attempts.open[k.attempts.latest] = 1
		a = state.Attempt{Anchor: k.id, Term: k.term, Number: k.attempts.latest}
	})
	return a, ok
}

// End says that the coordinator of an attempt will propose nothing more.
func (n *Nest) End(a state.Attempt) {
	n.group.Lock()
	defer n.group.Unlock()
	if k := n.keeper; k != nil && k.term == a.Term {
		k.attempts.close(a.Number)
	}
}

func (t *attempts) close(number uint64) {
	if t.open[number]--; t.open[number] <= 0 {
		delete(t.open, number)
	}
}

// fate answers a keeper that holds locks of an attempt anchored here. Aborts are
// not recorded: an attempt that has no record and can no longer get one is one.
func (k *keeper) fate(a state.Attempt) msg.TxnStatus {
	if _, ok := k.state.Committed()[a]; ok {
		return msg.Committed
	}
	if a.Term > k.term || a.Term == k.term && k.attempts.open[a.Number] > 0 {
		return msg.Undecided
	}
	return msg.Aborted
}

// acceptPart takes on a nest's part in a transaction or a move.
func (k *keeper) acceptPart(c call) {
	cmd, a := &c.Command, c.Command.Attempt
	anchors := cmd.Step == state.Commit && a != state.Attempt{}
	if anchors && (a.Term != k.term || k.attempts.open[a.Number] == 0) {
		c.reply(msg.Reply{Outcome: msg.NotKeeper})
		return
	}
	// A part that only fetches waits for locks; see commit.Coordinator for why that
	// cannot deadlock. Any other is refused before it invalidates anything.
	patient := !slices.ContainsFunc(cmd.Ops, func(op cell.Op) bool { return op.Action != cell.Fetch })
	if i := slices.IndexFunc(cmd.Ops, func(op cell.Op) bool {
		return op.Action != cell.Leave && k.state.IsLocked(op.Key)
	}); i >= 0 && !patient {
		results := make([]cell.Result, len(cmd.Ops))
		results[i].Status = cell.Locked
		c.reply(msg.Reply{Outcome: msg.Refused, Results: results})
		return
	}
	if anchors {
		k.attempts.open[a.Number]++
	} else if cmd.Step == state.Prepare {
		k.attempts.preparing++
	}
	reply := func(r msg.Reply) {
		if anchors {
			k.attempts.close(a.Number)
		} else if cmd.Step == state.Prepare {
			k.attempts.preparing--
		}
		c.reply(r)
	}
	k.proposePart(c, patient, reply)
}

func (k *keeper) proposePart(c call, patient bool, reply func(msg.Reply)) {
	k.propose(&c.Command, func(out state.Outcome, f fate) {
		if f != done {
			reply(msg.Reply{Outcome: f.verdict()})
			return
		}
		if !out.Refused {
			k.countWrites(c, out.Results)
			reply(msg.Reply{Results: out.Results, Redundancy: k.strength()})
			return
		}
		refusal := msg.Reply{Outcome: msg.Refused, Results: out.Results}
		i := slices.IndexFunc(out.Results, func(res cell.Result) bool { return res.Status == cell.Locked })
		if i < 0 || !patient {
			reply(refusal)
			return
		}
		k.whenUnlocked(c.Command.Ops[i].Key, c.Command.Size(), func(woken bool) {
			if woken && !k.preparesPaused() {
				k.proposePart(c, patient, reply)
			} else {
				reply(refusal)
			}
		})
	})
}

func (k *keeper) strength() msg.Redundancy {
	var room [8]string
	voters, zones := k.group.Config().Voters, room[:0]
	for _, id := range voters {
		if zone := k.env.Member(id.Node()).Zone; !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return msg.Redundancy{Voters: len(voters), Zones: len(zones)}
}

// Shelters reports whether the nest may take in cells from one of the given
// strength: it is served here, all its voters are caught up, it is not changing
// them, and it is no weaker.
func (n *Nest) Shelters(source msg.Redundancy) (ok bool) {
	n.withKeeper(func(k *keeper) {
		own := k.strength()
		ok = n.group.Settled() && own.Voters >= source.Voters && own.Zones >= source.Zones
	})
	return ok
}

// tickAttempts chases locks and commit records that have stood for a while,
// because a coordinator died or a message was lost.
func (k *keeper) tickAttempts(now time.Duration) {
	since := k.attempts.since
	due := func(a state.Attempt) bool {
		at, seen := since[a]
		if !seen || now-at >= chaseAfter {
			since[a] = now
		}
		return seen && now-at >= chaseAfter
	}
	prepared, committed := k.state.Prepared(), k.state.Committed()
	for a := range since {
		if prepared[a] == nil && committed[a] == nil {
			delete(since, a)
		}
	}
	for a := range prepared {
		if due(a) {
			k.env.Inquire(k.id, a)
		}
	}
	for a, others := range committed {
		if due(a) {
			k.env.Finish(a, others)
		}
	}
}
