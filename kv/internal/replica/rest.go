package replica

import "time"

const (
	// restLength is how long the log takes no batch after one that peers share.
	restLength = 2 * time.Millisecond
	// surveyTicks is how often the need for rests is judged.
	surveyTicks  = 3
	surveyLength = surveyTicks * tickInterval
	// readsPerEntry is the least for a load to count as mostly reads. With fewer,
	// callers spend their time waiting for writes, and a rest slows them all.
	readsPerEntry = 3
)

// A survey is what a node has done in surveyLength. It decides whether the log
// rests between batches.
//
// A batch costs each voter a sync and messages, however little it carries. If the
// cores are all busy, that time is taken from reads. Rests make the batches fewer
// and larger, and each write slower.
type survey struct {
	reads, entries, batches uint64
}

// favoursRest reports whether rests would pay on a machine with no core to spare.
func (s survey) favoursRest() bool {
	gathers := s.entries >= uint64(surveyLength/restLength) // A rest would see an entry arrive.
	overlap := 2*s.entries >= 3*s.batches                   // A lone writer would only wait.
	return gathers && overlap && s.reads >= readsPerEntry*s.entries
}

// coreTime is how much time a machine's cores have had, and how much of it idle.
// It is zero if that is unknown.
type coreTime struct{ all, idle time.Duration }

// saturated reports whether a survey that began at before had no core to spare:
// less than one was idle, and less than half of them.
func (c coreTime) saturated(before coreTime) bool {
	all, idle := c.all-before.all, c.idle-before.idle
	return before.all > 0 && all > 0 && idle < min(surveyLength, all/2)
}

// pacing judges one survey after another.
type pacing struct {
	survey survey // So far.
	ticks  int
	reads  uint64   // The node's count when the survey began,
	cores  coreTime // and the machine's, if the last survey favoured rest.
	wanted bool
}

// tick ends the survey if it is time. It asks for cores only if they matter.
func (p *pacing) tick(reads func() uint64, cores func() coreTime) {
	if p.ticks++; p.ticks < surveyTicks {
		return
	}
	next := pacing{reads: reads()}
	if p.survey.reads = next.reads - p.reads; p.survey.favoursRest() {
		next.cores = cores()
		next.wanted = next.cores.saturated(p.cores)
	}
	*p = next
}
