package floor

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

const (
	// With a step under way, progress is polled, eagerly at first.
	firstPause, lastPause = 5 * time.Millisecond, 100 * time.Millisecond
	// idlePause is a backstop: whatever calls for a new step also signals Changed.
	idlePause = 2 * time.Second
	// actionTimeout bounds one change of configuration or handover.
	actionTimeout = 10 * time.Second
	// retryPause follows a failed action.
	retryPause = 500 * time.Millisecond
	// busyTargetWait is how long a learner's node may refuse a snapshot, being busy
	// with others, before the keeper considers another node.
	busyTargetWait = 2 * time.Second
	// minSilenceLimit is the least time that a replica on a connected node may say
	// nothing, however short ReplaceAfter is.
	minSilenceLimit = 10 * time.Second
)

// Options gives an Enforcer what it needs of its node.
type Options struct {
	Self         ident.Node
	Host         *replica.Host
	ReplaceAfter time.Duration
	Logger       *slog.Logger
	View         func() View
	// Changed returns a channel that is closed when View next changes.
	Changed func() <-chan struct{}
	// Serving reports whether a group that this node leads is serving.
	Serving func(*replica.Group) bool
	// CrashPoint fails if a test has stopped the node at the named step.
	CrashPoint func(name string) error
	// Random is the source of the enforcer's random choices.
	Random rand.Source
}

// An Enforcer looks after the nests that its node keeps.
type Enforcer struct {
	o       Options
	workers sync.WaitGroup
	wake    chan struct{}

	// mu is held from taking a view until the actions based on it are in jobs.
	mu       sync.Mutex
	stopped  bool
	jobs     map[ident.Nest]*job
	progress map[ident.Nest]*progress
	rnd      *rand.Rand
}

// A job is an action under way. A nest has at most one.
type job struct {
	handTo ident.Node
	done   chan struct{}
}

// A progress is what the keeper remembers of a nest that has a step to take.
type progress struct {
	notBefore    time.Time
	refusedSince time.Time  // Since when the learner's node has been refusing its snapshot.
	nextTarget   ident.Node // The next learner, in place of the planned one.
}

// New returns an Enforcer that does nothing until Run.
func New(o Options) *Enforcer {
	return &Enforcer{
		o: o, wake: make(chan struct{}, 1),
		jobs: map[ident.Nest]*job{}, progress: map[ident.Nest]*progress{},
		rnd: rand.New(o.Random),
	}
}

// Run enforces the floor until ctx ends, and waits for its actions.
func (e *Enforcer) Run(ctx context.Context) {
	defer e.workers.Wait()
	for wait := firstPause; ctx.Err() == nil; {
		changed := e.o.Changed()
		if e.round(ctx) {
			wait = min(wait+wait/8, lastPause)
		} else {
			wait = idlePause
		}
		// However many changes come, planning takes only a share of a core.
		select {
		case <-time.After(firstPause):
		case <-ctx.Done():
		}
		select {
		case <-time.After(wait - firstPause):
		case <-changed:
			wait = firstPause
		case <-e.wake:
			wait = firstPause
		case <-ctx.Done():
		}
	}
}

// Stop lets the actions under way finish, and starts no more.
func (e *Enforcer) Stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped = true
}

func (e *Enforcer) silenceLimit() time.Duration { return max(e.o.ReplaceAfter, minSilenceLimit) }

// A ledGroup is a group that this node leads.
type ledGroup struct {
	group  *replica.Group
	status replica.GroupStatus
}

// view returns the node's view, with the latest state of the nests it keeps.
func (e *Enforcer) view() (View, []ledGroup) {
	v := e.o.View()
	var own []ledGroup
	for i, n := range v.Nests {
		if g := e.o.Host.Group(n.Nest); g != nil {
			if s := g.Status(); s.Leader == e.o.Self {
				v.Nests[i].Keeper, v.Nests[i].Config = s.Leader, s.Config
				own = append(own, ledGroup{g, s})
				v.markUnresponsive(s, e.silenceLimit())
			}
		}
	}
	return v, own
}

// round starts what can be done now, and reports whether any step is pending.
func (e *Enforcer) round(ctx context.Context) (pending bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return false
	}
	v, own := e.view()
	if len(own) == 0 {
		return false
	}
	members := v.members(e.o.ReplaceAfter)
	plan := placement.PlanFloor(v.Floor, members, v.nests())
	for _, k := range own {
		nest, step := k.status.Nest, plan[int(k.status.Nest)]
		if step == (placement.Step{}) && len(k.status.Config.Learners) == 0 {
			delete(e.progress, nest)
			continue
		}
		pending = true
		t := e.progress[nest]
		if t == nil {
			t = &progress{}
			e.progress[nest] = t
		}
		if e.jobs[nest] != nil || time.Now().Before(t.notBefore) {
			continue
		}
		a := nextAction(step, k.status, v)
		if a.addLearner != 0 && t.nextTarget != 0 {
			if m := v.Members[t.nextTarget]; m.available() && !m.Leaving && replicaOn(k.status.Config.Voters, t.nextTarget) == 0 {
				a.addLearner = t.nextTarget
			}
			t.nextTarget = 0
		}
		if a == (action{}) {
			a = e.replaceStuckLearner(t, k.status, v, members, len(plan))
		}
		// A new keeper cannot surrender until it serves.
		if a != (action{}) && (a.handTo == 0 || e.o.Serving(k.group)) {
			e.start(ctx, &e.workers, k.group, a)
		}
	}
	return pending
}

// replaceStuckLearner gives up on a learner that is connected but says nothing, or whose
// node is busy with other snapshots. The plan replaces a learner whose node is down.
// competing is how many nests may be looking for a node at once.
func (e *Enforcer) replaceStuckLearner(t *progress, s replica.GroupStatus, v View, members []placement.Member, competing int) action {
	if len(s.Config.Learners) == 0 || s.Config.Joint() {
		return action{}
	}
	learner := s.Config.Learners[0]
	p := s.Peers[learner]
	silent := !p.TurnedAway && p.Silent > e.silenceLimit()
	if !p.TurnedAway || t.refusedSince.IsZero() {
		t.refusedSince = time.Now()
	}
	if !silent && time.Since(t.refusedSince) < busyTargetWait {
		return action{}
	}
	t.refusedSince = time.Time{}
	if silent {
		members = slices.DeleteFunc(slices.Clone(members), func(m placement.Member) bool { return ident.Node(m.Node) == learner.Node() })
		competing = 1
	}
	nest := v.nest(s).planned()
	nest.Learners = nil
	target, ok := placement.Retarget(v.Floor, members, nest, competing, e.rnd)
	if ok && ident.Node(target) != learner.Node() {
		t.nextTarget = ident.Node(target)
	} else if !silent {
		return action{}
	}
	return action{removeLearner: learner}
}

// start runs a on a goroutine of workers. e.mu is held.
func (e *Enforcer) start(ctx context.Context, workers *sync.WaitGroup, g *replica.Group, a action) {
	nest, j := g.Nest(), &job{handTo: a.handTo, done: make(chan struct{})}
	e.jobs[nest] = j
	workers.Go(func() {
		defer close(j.done)
		err := e.perform(ctx, g, a)
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.jobs[nest] == j {
			delete(e.jobs, nest)
		}
		if t := e.progress[nest]; t != nil && err != nil {
			t.notBefore = time.Now().Add(retryPause)
		}
		if err != nil && ctx.Err() == nil {
			e.o.Logger.Info("a step of the floor enforcer failed", "nest", nest, "cause", err)
		}
		select {
		case e.wake <- struct{}{}:
		default:
		}
	})
}

func (e *Enforcer) perform(ctx context.Context, g *replica.Group, a action) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	for _, step := range []struct {
		wanted bool
		point  string
		do     func() error
	}{
		{a.removeLearner != 0, "floor/dismissed", func() error { return g.RemoveLearner(ctx, a.removeLearner) }},
		{a.addLearner != 0, "floor/enlisted", func() error { _, err := g.AddLearner(ctx, a.addLearner); return err }},
		{a.promote != 0 || a.remove != 0, "floor/swapped", func() error { return g.Swap(ctx, a.promote, a.remove) }},
		{a.handTo != 0, "floor/handed-over", func() error { return g.HandOver(ctx, a.handTo) }},
	} {
		if !step.wanted {
			continue
		}
		if err := step.do(); err != nil {
			return err
		}
		if err := e.o.CrashPoint(step.point); err != nil {
			return err
		}
	}
	if a.promote != 0 || a.remove != 0 {
		e.o.Logger.Info("changed the voters of a nest", "nest", g.Nest(), "added", a.promote.Node(), "removed", a.remove.Node())
	}
	return nil
}
