package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// trimEvery is the least time between two looks at a feed's oldest rows, unless a trim has left
// some that are due.
const trimEvery = time.Second

// feedUpkeep is what a keeper remembers of bringing its catalog up to date, and of trimming.
type feedUpkeep struct {
	busy bool // A SetFeeds or a TrimFeed is being planned or proposed.
	// due has, for each feed, the wall time at which its oldest row is known to be too old.
	due      map[uint64]int64
	nextTrim time.Duration
}

// keepFeeds has the nest learn the registry's feeds, and drop the changes that they no longer retain.
func (k *keeper) keepFeeds() {
	u := &k.feedUpkeep
	if u.busy {
		return
	}
	if latest := k.env.Catalog(); latest.Generation > k.state.Catalog().Generation {
		u.busy = true
		k.propose(&state.Command{Step: state.SetFeeds, Catalog: latest}, func(state.CommandResult, msg.Outcome) { u.busy = false })
	} else if now := k.env.Clock.Mono(); now >= u.nextTrim {
		u.nextTrim = now + trimEvery
		k.trimFeeds(k.state.Histories())
	}
}

// trimFeeds trims each of the feeds in turn, and then again those that had much to drop.
func (k *keeper) trimFeeds(ids []uint64) {
	u, now := &k.feedUpkeep, k.now().Wall
	for u.busy = false; len(ids) > 0 && k.phase == serving; ids = ids[1:] {
		id := ids[0]
		feed, listed := k.state.Catalog().WithID(id)
		if !listed {
			feed.ID = id
			delete(u.due, id)
		}
		bytes := k.state.History(id).Bytes
		if bytes == 0 || bytes <= feed.MaxBytes && now < u.due[id] {
			continue
		}
		var trim state.Trimming
		var next int64
		var err error
		u.busy = k.fetch(func() { trim, next, err = k.state.PlanTrim(feed, bytes, now) }, func() {
			if listed {
				u.due[id] = next
			}
			switch rest := ids[1:]; {
			case err != nil:
				k.nest.group.Damaged(err)
				k.trimFeeds(rest)
			case len(trim.Rows) == 0 || k.phase != serving:
				k.trimFeeds(rest)
			default:
				if next <= now {
					rest = append(rest, id)
				}
				k.propose(&state.Command{Step: state.TrimFeed, Trimming: &trim}, func(state.CommandResult, msg.Outcome) { k.trimFeeds(rest) })
			}
		})
		return
	}
}
