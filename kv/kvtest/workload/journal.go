package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

// maxViolations bounds those that are recorded while the run goes on.
const maxViolations = 20

// A Journal records a run. It is safe for concurrent use until Check.
type Journal struct {
	start   time.Time
	narrate func(string)
	latest  atomic.Int64 // The last time that now gave.

	mu         sync.Mutex
	history    history.History
	story      []string
	violations []history.Violation

	answered, unavailable, unknown int
}

// NewJournal starts a record. narrate, if it is not nil, hears all that Tell does.
func NewJournal(narrate func(string)) *Journal {
	return &Journal{
		start: time.Now(), narrate: narrate,
		history: history.History{Ops: map[string][]history.Op{}, Total: accounts * openingBalance},
	}
}

// now never gives the same time twice. Fake time stands still while goroutines
// run, and calls with equal times could be put in any order.
func (j *Journal) now() time.Duration {
	for {
		latest := j.latest.Load()
		if now := max(int64(time.Since(j.start)), latest+1); j.latest.CompareAndSwap(latest, now) {
			return time.Duration(now)
		}
	}
}

// wall is the start by the wall clock alone, from which deadlines count.
func (j *Journal) wall() time.Time { return j.start.Round(0) }

// Tell adds a line to the story of the run.
func (j *Journal) Tell(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	line := fmt.Sprintf(format, args...)
	if j.noteLocked(line); j.narrate != nil {
		j.narrate(line)
	}
}

func (j *Journal) noteLocked(line string) {
	j.story = append(j.story, fmt.Sprintf("%s %8.3fs %s\n", time.Now().Format("15:04:05.000"), j.now().Seconds(), line))
}

// Pulse puts the counts of each second in the story, until ctx ends.
func (j *Journal) Pulse(ctx context.Context) {
	for answered, failed := 0, 0; Sleep(ctx, time.Second); {
		j.measureSkew()
		j.mu.Lock()
		j.noteLocked(fmt.Sprintf("    %d answered, %d not", j.answered-answered, j.unavailable+j.unknown-failed))
		answered, failed = j.answered, j.unavailable+j.unknown
		j.mu.Unlock()
	}
}

// Violate records a broken promise.
func (j *Journal) Violate(v history.Violation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.violations) < maxViolations {
		j.violations = append(j.violations, v)
	}
}

func (j *Journal) record(add func(*history.History)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	add(&j.history)
}

// outcome counts n operations that ended with err, and says what that means for
// a write. An error that no fault excuses is a violation.
func (j *Journal) outcome(n int, err error) history.Outcome {
	outcome, counter := history.Unknown, &j.unknown
	switch {
	case err == nil:
		outcome, counter = history.Done, &j.answered
	case errors.Is(err, kv.ErrUnknownOutcome):
	case errors.Is(err, kv.ErrConditionFailed):
		outcome, counter = history.Failed, &j.answered
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrConflict), errors.Is(err, kv.ErrClosed):
		outcome, counter = history.Refused, &j.unavailable
	default:
		j.Violate(history.Violation{Check: "unexpected error", Detail: err.Error()})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	*counter += n
	return outcome
}

// writeOutcome is outcome for one write that was made with ctx. Its outcome may stay unknown
// only if ctx has ended, or its own DB has. Without a majority it must wait for one of those.
func (j *Journal) writeOutcome(ctx context.Context, err error) history.Outcome {
	if errors.Is(err, kv.ErrUnknownOutcome) && ctx.Err() == nil && !errors.Is(err, kv.ErrClosed) {
		j.Violate(history.Violation{Check: "unknown outcome", Detail: fmt.Sprintf("at %v, before the deadline: %v", j.now(), err)})
	}
	return j.outcome(1, err)
}

// measureSkew notes how far the wall clock has strayed from the monotonic one.
func (j *Journal) measureSkew() {
	now := time.Now()
	j.AllowSkew((now.Sub(j.wall()) - now.Sub(j.start)).Abs() + time.Millisecond)
}

// AllowSkew says that a node's wall clock, which rules expiry, may be so far off.
func (j *Journal) AllowSkew(skew time.Duration) {
	j.record(func(h *history.History) { h.Skew = max(h.Skew, skew) })
}

func (j *Journal) skew() (skew time.Duration) {
	j.record(func(h *history.History) { skew = h.Skew })
	return skew
}

// Counts returns how many operations were answered, how many gave up, and how
// many writes have an unknown outcome.
func (j *Journal) Counts() (answered, unavailable, unknown int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.answered, j.unavailable, j.unknown
}

// Check returns every violation: those seen during the run, and those in its history.
func (j *Journal) Check(ctx context.Context) []history.Violation {
	j.measureSkew()
	return slices.Concat(j.violations, j.history.Check(ctx, Patience))
}
