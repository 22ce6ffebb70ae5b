package load

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	progressEvery = 250 * time.Millisecond
	lingerFor     = 3 * time.Second
	// A timeline has at most maxPoints for the warm-up and as many for the rest.
	maxPoints = 60
	minPeriod = 250 * time.Millisecond
)

// A meter divides a run into periods, and collects what the clients measure.
type meter struct {
	options   *Options
	start     time.Time
	probes    []probe
	before    Counters
	openEnded bool            // The run lasts as long as its clients do.
	stop      <-chan struct{} // Closed at an interrupt: no more calls are to begin.

	mu      sync.Mutex
	periods []period
	warm    int // How many of the periods are the warm-up.
	first   error
}

type period struct {
	end      time.Duration
	tallies  [kinds]tally
	errors   int64
	late     int64    // Calls of the last period that were answered after its end.
	counters Counters // At its end.
}

// A probe is one client's share of a meter. It takes the meter's lock only when a
// period ends or a call fails.
type probe struct {
	meter   *meter
	period  int
	end     time.Duration
	tallies [kinds]tally
	calls   atomic.Int64
	_       [64]byte // Keeps clients off each other's cache lines.
}

func newMeter(o *Options) *meter {
	m := &meter{options: o, probes: make([]probe, o.Clients)}
	divide := func(from, length time.Duration) {
		parts := int64(1)
		if o.Timeline {
			parts = min(max(int64(length/minPeriod), 1), maxPoints)
		}
		for i := range parts {
			m.periods = append(m.periods, period{end: from + time.Duration(int64(length)*(i+1)/parts)})
		}
	}
	if o.WarmUp > 0 {
		divide(0, o.WarmUp)
	}
	m.warm = len(m.periods)
	divide(o.WarmUp, o.Duration)
	for i := range m.probes {
		m.probes[i].meter, m.probes[i].end = m, m.periods[0].end
	}
	return m
}

func (m *meter) now() time.Duration { return time.Since(m.start) }

// observe notes a call that began at from and has just ended, and returns the time.
func (p *probe) observe(k kind, from time.Duration, err error) time.Duration {
	m := p.meter
	now := m.now()
	p.calls.Add(1)
	if now < p.end && err == nil {
		p.tallies[k].record(now - from)
		return now
	}
	if now >= p.end {
		p.flush()
	}
	m.mu.Lock()
	for now >= p.end && p.period < len(m.periods)-1 {
		p.period++
		p.end = m.periods[p.period].end
	}
	if current := &m.periods[p.period]; err == nil {
		p.tallies[k].record(now - from)
		if now >= p.end {
			current.late++
		}
	} else if current.errors++; p.period >= m.warm {
		m.first = cmp.Or(m.first, err)
	}
	m.mu.Unlock()
	return m.now()
}

func (p *probe) flush() {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	for k := range p.tallies {
		p.meter.periods[p.period].tallies[k].add(&p.tallies[k])
		p.tallies[k].reset()
	}
}

// run runs client once for each probe, and returns when all have ended.
func (m *meter) run(ctx context.Context, client func(ctx context.Context, i int, p *probe)) (Result, error) {
	var err error
	if m.before, err = m.counters(ctx); err != nil {
		return Result{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// Calls get no deadline, which would cost each a timer in some clients.
	calls, abandon := linger(ctx)
	defer abandon()
	m.stop = ctx.Done()
	defer time.AfterFunc(m.periods[len(m.periods)-1].end+patience, abandon).Stop()
	finished := make(chan struct{})
	var running atomic.Int64
	running.Store(int64(len(m.probes)))
	m.start = time.Now()
	for i := range m.probes {
		go func() {
			own, cancel := context.WithCancel(calls) // Waiting on a shared one contends.
			client(own, i, &m.probes[i])
			cancel()
			m.probes[i].flush()
			if running.Add(-1) == 0 {
				close(finished)
			}
		}()
	}
	if err := m.watch(ctx, finished); err != nil {
		fail(err)
	}
	<-finished
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}
	return m.result(), nil
}

// linger returns a context that ends a little after ctx. So an interrupt lets the
// writes under way finish, and none lands after the caller has cleaned up.
func linger(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lingerFor, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}

func (m *meter) stopped() bool {
	select {
	case <-m.stop:
		return true
	default:
		return false
	}
}

func (m *meter) counters(ctx context.Context) (Counters, error) {
	if m.options.Counters == nil {
		return Counters{}, nil
	}
	return m.options.Counters(ctx)
}

// watch reports progress, and reads the counters as each period ends.
func (m *meter) watch(ctx context.Context, finished <-chan struct{}) error {
	tick := time.NewTicker(progressEvery)
	defer tick.Stop()
	var lastCalls int64
	var lastTime time.Duration
	for i := 0; i < len(m.periods); {
		select {
		case <-tick.C:
			now, calls := m.now(), int64(0)
			for j := range m.probes {
				calls += m.probes[j].calls.Load()
			}
			m.progress(i, calls, float64(calls-lastCalls)/(now-lastTime).Seconds())
			lastCalls, lastTime = calls, now
			continue
		case <-time.After(m.periods[i].end - m.now()):
		case <-finished:
			if m.openEnded {
				m.periods[i].end = m.now()
			}
		}
		var err error
		if m.periods[i].counters, err = m.counters(ctx); err != nil {
			return err
		}
		i++
	}
	return nil
}

func (m *meter) progress(period int, calls int64, rate float64) {
	if m.options.Progress == nil {
		return
	}
	phase := "measuring"
	if period < m.warm {
		phase = "warming up"
	}
	m.options.Progress(fmt.Sprintf("%s: %s calls, %s a second", phase, Thousands(float64(calls)), Thousands(rate)))
}

func (m *meter) result() Result {
	var r Result
	var all [kinds]tally
	var late int64
	began, previous, warmed := time.Duration(0), m.before, m.before
	for i := range m.periods {
		p := &m.periods[i]
		if m.options.Timeline {
			point := Point{Seconds: p.end.Seconds(), Reads: summarize(p.tallies[get], p.tallies[scan]), Writes: summarize(p.tallies[put], p.tallies[modify], p.tallies[transfer])}
			point.OpsPerSecond = float64(point.Reads.Ops+point.Writes.Ops-p.late) / (p.end - began).Seconds()
			point.LocalReads, point.Moves = p.counters.since(previous)
			r.Timeline = append(r.Timeline, point)
		}
		if began, previous = p.end, p.counters; i < m.warm {
			warmed = p.counters
			continue
		}
		for k := range all {
			all[k].add(&p.tallies[k])
		}
		r.Errors += p.errors
		late += p.late
	}
	r.Latency = summarize(all[:]...)
	r.Get, r.Put, r.Scan, r.Modify = summarize(all[get]), summarize(all[put]), summarize(all[scan]), summarize(all[modify])
	r.Transfer = summarize(all[transfer])
	r.Seconds = max(began-m.options.WarmUp, 1).Seconds()
	r.OpsPerSecond = float64(r.Ops-late) / r.Seconds
	r.LocalReads, r.Moves = previous.since(warmed)
	if m.first != nil {
		r.FirstError = m.first.Error()
	}
	return r
}

// since allows for totals that fall, as when a node is lost.
func (c Counters) since(before Counters) (localShare float64, moves uint64) {
	grown := func(now, then uint64) uint64 { return now - min(now, then) }
	if reads := grown(c.Reads, before.Reads); reads > 0 {
		localShare = min(float64(grown(c.LocalReads, before.LocalReads))/float64(reads), 1)
	}
	return localShare, grown(c.Moves, before.Moves)
}
