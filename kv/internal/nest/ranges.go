package nest

import (
	"cmp"

	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// survey takes one step of a survey, if the transaction still has its spans locked.
func (k *keeper) survey(c incoming) {
	survey, spans, now := *c.Survey, k.state.PreparedSpans(c.Command.Txn), k.now().Wall
	var doomed []string
	var err error
	k.fetchFor(c, func() { doomed, err = k.state.Advance(&survey, spans, now) }, func() {
		switch {
		case len(k.state.PreparedSpans(c.Command.Txn)) == 0 || len(spans) == 0:
			c.replyWithOutcome(msg.Busy)
		case err != nil:
			k.refuseUnreadable(c, err)
		default:
			// The cache is read without the nest's lock. No locked key can enter it again.
			for _, key := range doomed {
				k.cache.remove(key)
			}
			c.reply(msg.Reply{Survey: &survey})
		}
	})
}

// clearDeleted removes the records of deleted ranges, one batch at a time.
func (k *keeper) clearDeleted() {
	if k.clearing || k.phase != serving {
		return
	}
	for txn, spans := range k.state.Clearing() {
		var batch *state.Command
		var err error
		read := func() { batch, err = k.state.NextClear(txn, spans, cmp.Or(k.env.BatchRows, state.ClearRows)) }
		k.clearing = k.fetch(read, func() {
			if err != nil {
				k.nest.group.Damaged(err)
			}
			if k.clearing = err == nil && k.phase == serving; k.clearing {
				k.proposeClear(batch)
			}
		})
		return
	}
}

func (k *keeper) proposeClear(batch *state.Command) {
	// The keys are locked, so they have no copies, and a hold waits for this command and not the other way round.
	p := newProposal(batch)
	p.keys, p.spans = nil, nil
	k.submit(p, proposerFunc(func(state.CommandResult, msg.Outcome) {
		k.clearing = false
		k.clearDeleted()
	}))
}

// awaitCleared answers c once no deletion of a range has a lock among its keys.
func (k *keeper) awaitCleared(c incoming) {
	key, locked := k.state.DeletingLock(c.Query.Range)
	if !locked {
		c.reply(msg.Reply{})
		return
	}
	k.park(key, func(woken bool) {
		if woken {
			k.awaitCleared(c)
		} else {
			c.replyWithOutcome(msg.Busy)
		}
	})
}
