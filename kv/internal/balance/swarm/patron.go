package swarm

import (
	"math"
	"time"

	"github.com/pogokv/pogokv/placement"
)

// veto is the pace of a member with placement off. Nobody can outdo it, so there is no
// patron while such a member is up.
const veto = math.MaxUint32

// A tally counts a member's calls since it started.
type tally struct {
	writes, remote uint64 // Its users' writes, and those that went to another keeper.
	reads          uint64 // Its users' commits and reads, but for those that a copy answered.
	// Visitors and direct clients go to whichever member is the keeper. Only the
	// calls of the second are among the above.
	visitors, direct uint64
}

func (s *Swarm) tally() tally {
	c := &s.Router.Counters
	return tally{
		writes: c.TriedWrites.Load(), remote: c.RemoteWrites.Load(),
		reads:    c.Reads.Load() + c.Transactions.Load() + s.Router.KeeperCache.Hits(),
		visitors: c.Visitors.Load(), direct: s.Direct(),
	}
}

// weigh tells the other members how busy this one is, and whether it is the patron.
func (s *Swarm) weigh(elapsed time.Duration) {
	r := s.Router
	if r.Ants.Off {
		r.Cluster.PublishLoad(veto, false)
		return
	}
	now, last := s.tally(), s.tallied
	s.tallied = now
	writes, visitors := float64(now.writes-last.writes), float64(now.visitors-last.visitors)
	patron := s.patronage.Round(placement.Traffic{
		Writes: writes, Remote: float64(now.remote - last.remote),
		Others: r.Cluster.OthersCallRate()*elapsed.Seconds() + visitors + float64(now.direct-last.direct),
	}, elapsed)
	pace := (writes + visitors + float64(now.reads-last.reads)) / max(elapsed, time.Millisecond).Seconds()
	r.Cluster.PublishLoad(uint32(min(math.Ceil(pace), veto)), patron)
}
