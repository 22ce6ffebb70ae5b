package nest

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxCopy is the largest value of which a copy is granted. Refreshing a larger one would
// hold up the connection for longer than it saves.
const maxCopy = 1 << 20

// maxFetchBytes bounds the values that are read from the file for one call, though the last may pass it.
const maxFetchBytes = cell.MaxValue

// serveRead serves a request that changes nothing, under the keeper's lease, or else after a
// fresh ReadIndex round.
func (k *keeper) serveRead(c incoming) {
	switch now := k.now(); {
	case k.phase != serving:
		c.replyWithOutcome(msg.NotKeeper)
	case c.Quorum || k.rounds.lease.Left(now) <= 0:
		k.rounds.await(c, now)
	default:
		k.answer(c)
	}
}

func (k *keeper) confirmed(round uint64) {
	for _, c := range k.rounds.confirmed(round, k.now()) {
		k.answer(c)
	}
}

// answer serves a request once it is known that no later keeper had written when the request
// came. The keeper's state holds every earlier write from then on, so the answer may wait
// for the disk with no further check of the lease.
func (k *keeper) answer(c incoming) {
	switch {
	case k.phase != serving:
		c.replyWithOutcome(msg.NotKeeper)
	case c.Verb == msg.Renew:
		now := k.now()
		c.replyInOrder(msg.Reply{Extension: k.grants.Extend(c.from, now.Mono, k.rounds.lease.Left(now))})
	case c.Verb == msg.Subscribe:
		k.watchers.update(c, k.state.Openings())
	case c.Verb == msg.Probe:
		c.reply(msg.Reply{})
	case c.Verb == msg.Snapshot:
		k.serveReader(c)
	case c.Verb == msg.Survey:
		k.survey(c)
	case c.Verb == msg.AwaitCleared:
		k.awaitCleared(c)
	case c.from.Congested() && c.Verb != msg.RenewLock:
		c.replyWithOutcome(msg.Busy)
	case c.Verb == msg.Scan:
		k.scan(c)
	default:
		k.read(c, nil)
	}
}

// fetchFor runs read on the read pool, and then resume under the nest's lock. If the pool is
// full, or the keeper stops serving meanwhile, it refuses c instead.
func (k *keeper) fetchFor(c incoming, read, resume func()) {
	queued := k.fetch(read, func() {
		if k.phase == serving {
			resume()
		} else {
			c.replyWithOutcome(msg.NotKeeper)
		}
	})
	if !queued {
		c.replyWithOutcome(msg.Busy)
	}
}

func (k *keeper) scan(c incoming) {
	var span *store.Span
	k.fetchFor(c, func() { span = k.state.FetchScan(c.Query, c.Budget) }, func() {
		switch page, current, err := k.state.Scan(span, c.Query, c.Budget, k.now().Wall); {
		case !current:
			k.scan(c)
		case err != nil:
			k.refuseUnreadable(c, err)
		default:
			home := k.state.Home()
			home.Given, home.Taken = nil, nil
			c.reply(msg.Reply{Page: &page, Home: &home})
		}
	})
}

// refuseUnreadable answers a call whose read failed. If that was damage and there are other
// replicas, one of them takes over and this one is rebuilt.
func (k *keeper) refuseUnreadable(c incoming, err error) { c.reply(k.unreadable(err)) }

func (k *keeper) unreadable(err error) msg.Reply {
	if !errors.Is(err, fault.ErrCorrupt) || k.nest.isOnlyVoter() {
		return msg.Reply{Outcome: msg.Errored, Err: err}
	}
	k.nest.group.Damaged(err)
	return msg.Reply{Outcome: msg.NotKeeper}
}

// current returns the record at key from the cache, the write buffer or fetched. It reports
// false if the record has to be fetched.
func (k *keeper) current(key string, fetched store.Row) (state.Record, bool, error) {
	if c, ok := k.cache.find(key); ok {
		return state.Record{Kind: state.Live, Cell: c}, true, nil
	}
	return k.state.Current(key, fetched)
}

// read answers a call for keys, once it has all their records. rows is nil, or has what was
// fetched for each key.
func (k *keeper) read(c incoming, rows []store.Row) {
	var room [4]state.Record
	records, budget := room[:0], maxFetchBytes
	for i := range c.Wants {
		var row store.Row
		if rows != nil {
			row = rows[i]
		}
		rec, ok, err := k.current(c.Wants[i].Key, row)
		if err != nil {
			k.refuseUnreadable(c, err)
			return
		}
		if !ok && budget < 0 {
			break // The caller will ask for the rest again.
		}
		if !ok {
			k.fetchWants(c)
			return
		}
		records, budget = append(records, rec), budget-len(rec.Value)
	}
	k.answerWants(c, records)
}

// fetchWants reads the keys of c until it has maxFetchBytes, and then serves c.
func (k *keeper) fetchWants(c incoming) {
	rows := make([]store.Row, len(c.Wants))
	k.fetchFor(c, func() {
		for i, budget := 0, maxFetchBytes; i < len(rows) && budget >= 0; i++ {
			var size int
			rows[i], size = k.state.Fetch(c.Wants[i].Key)
			budget -= size
		}
	}, func() { k.read(c, rows) })
}

// answerWants answers a call from the records of its first keys. Any further key, and one
// that is locked or overdue, is answered with cell.Retryable. If all are, the call waits for the first.
func (k *keeper) answerWants(c incoming, records []state.Record) {
	now := k.now()
	reply := msg.Reply{Results: make([]cell.Result, len(c.Wants))}
	budget, blocked := c.Budget, 0
	for i := range c.Wants {
		want, res := &c.Wants[i], &reply.Results[i]
		if i >= len(records) || k.state.IsLocked(want.Key) {
			res.Status = cell.Retryable
			blocked++
			continue
		}
		rec := records[i]
		if nest, away := k.state.Elsewhere(want.Key, rec); away {
			res.Status, res.Nest = cell.Elsewhere, nest
			continue
		}
		switch {
		case rec.Kind != state.Live:
			res.Status, res.Cell = cell.Absent, k.state.Absent(want.Key, rec)
			continue
		case rec.Overdue(now.Wall):
			k.expire(want.Key, rec.Expires)
			res.Status = cell.Retryable
			blocked++
			continue
		case rec.Version == want.Have || want.Have == msg.AnyVersion:
			res.Status = cell.Same
		case len(rec.Value) > budget:
			res.Status, res.Number = cell.Withheld, int64(len(rec.Value))
			res.Version, res.Expires = rec.Version, rec.Expires
			continue
		default:
			res.Cell = rec.Cell
			budget -= len(rec.Value)
		}
		if c.Purpose != msg.ForInternalUse && k.noteRead(c, want, rec.Cell) {
			// The holder is recorded in the same step as the value is read.
			if reply.Extension.Epoch.Term == 0 {
				reply.Extension = k.grants.Extend(c.from, now.Mono, k.rounds.lease.Left(now))
			}
			res.Grant = k.grants.Grant(c.from, want.Key)
		}
	}
	if blocked == len(c.Wants) && c.Purpose != msg.ForRegrant {
		k.parkRead(c, reply.Results)
		return
	}
	if (c.Verb == msg.AwaitLock || c.Verb == msg.RenewLock) && reply.Results[0].Status != cell.Elsewhere {
		k.serveLock(c, records[0])
		return
	}
	if c.Verb == msg.Describe {
		reply.Description = k.demand.describe(c.Wants[0].Key, records[0].Cell)
		reply.Description.AtHome = k.state.IsHome(c.Wants[0].Key)
	}
	if reply.Extension.Epoch.Term != 0 {
		c.replyInOrder(reply)
	} else {
		c.reply(reply)
	}
}

// parkRead serves c again when its first key may be free, or else answers with results.
func (k *keeper) parkRead(c incoming, results []cell.Result) {
	k.park(c.Wants[0].Key, func(woken bool) {
		if woken {
			k.serveRead(c)
		} else {
			c.reply(msg.Reply{Results: results})
		}
	})
}

// noteRead caches a cell that was read, tells placement, and reports whether to grant the
// reader a copy. No copy is granted of a key with a write on its way.
func (k *keeper) noteRead(c incoming, want *msg.Want, value cell.Cell) (grant bool) {
	if _, ok := k.cache.find(want.Key); !ok {
		k.cache.put(want.Key, value)
	}
	shared := k.state.Meta().LeasesEnabled
	if !shared && want.Bid.Accept && !k.env.Ants.Off {
		k.enableLeases()
	}
	if !k.demand.counting() {
		return false
	}
	reader := c.from.Node()
	copies, busy := k.grants.Copies(want.Key)
	grant = c.Purpose == msg.ForRegrant || k.demand.countRead(reader, want, copies)
	return grant && shared && reader != k.env.Self && !busy && !k.pendingSpans.mayChange(want.Key) && len(value.Value) <= maxCopy
}

// enableLeases marks the nest as one whose next keeper has leases to wait out. That comes before
// the first grant.
func (k *keeper) enableLeases() {
	if !k.enablingLeases {
		k.enablingLeases = true
		k.propose(&state.Command{Step: state.EnableLeases}, func(state.CommandResult, msg.Outcome) {})
	}
}
