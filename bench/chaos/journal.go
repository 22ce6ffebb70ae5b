package chaos

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/history"
	"github.com/pogokv/pogokv/kv"
)

const (
	maxViolations = 20 // Of those that are seen while the run goes on.
	maxPictures   = 5
)

// A journal records a run. It is safe for concurrent use until finish.
type journal struct {
	start   time.Time
	narrate func(string)

	mu         sync.Mutex
	history    history.History
	story      []string
	violations []history.Violation

	answered, unavailable, unknown int
}

func newJournal(narrate func(string)) *journal {
	return &journal{
		start: time.Now(), narrate: narrate,
		history: history.History{Ops: map[string][]history.Op{}, Total: accounts * openingBalance},
	}
}

func (j *journal) now() time.Duration { return time.Since(j.start) }

// wall is the start by the wall clock alone, from which deadlines count.
func (j *journal) wall() time.Time { return j.start.Round(0) }

func (j *journal) tell(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	line := fmt.Sprintf(format, args...)
	if j.noteLocked(line); j.narrate != nil {
		j.narrate(line)
	}
}

func (j *journal) noteLocked(line string) {
	j.story = append(j.story, fmt.Sprintf("%s %8.3fs %s\n", time.Now().Format("15:04:05.000"), j.now().Seconds(), line))
}

// pulse puts the counts of each second in the story, until ctx ends.
func (j *journal) pulse(ctx context.Context) {
	for answered, failed := 0, 0; sleep(ctx, time.Second); {
		j.measureSkew()
		j.mu.Lock()
		j.noteLocked(fmt.Sprintf("    %d answered, %d not", j.answered-answered, j.unavailable+j.unknown-failed))
		answered, failed = j.answered, j.unavailable+j.unknown
		j.mu.Unlock()
	}
}

func (j *journal) violate(v history.Violation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.violations) < maxViolations {
		j.violations = append(j.violations, v)
	}
}

func (j *journal) record(add func(*history.History)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	add(&j.history)
}

// outcome counts n operations that ended with err, and says what that means for
// a write. An error that no fault excuses is a violation.
func (j *journal) outcome(n int, err error) history.Outcome {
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
		j.violate(history.Violation{Check: "unexpected error", Detail: err.Error()})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	*counter += n
	return outcome
}

// measureSkew notes how far the wall clock has strayed from the monotonic one.
func (j *journal) measureSkew() {
	now := time.Now()
	skew := (now.Sub(j.wall()) - now.Sub(j.start)).Abs() + time.Millisecond
	j.record(func(h *history.History) { h.Skew = max(h.Skew, skew) })
}

func (j *journal) finish() *history.History {
	j.measureSkew()
	return &j.history
}

// leaveEvidence writes the story, the history, and pictures of the first keys
// with violations.
func (j *journal) leaveEvidence(dir string, violations []history.Violation) error {
	var keys []string
	for _, v := range violations {
		j.story = append(j.story, "violation: "+v.String()+"\n")
		if j.history.Ops[v.Key] != nil && len(keys) < maxPictures && !slices.Contains(keys, v.Key) {
			keys = append(keys, v.Key)
		}
	}
	errs := []error{
		os.WriteFile(filepath.Join(dir, "story.txt"), []byte(strings.Join(j.story, "")), 0o600),
		writeFile(filepath.Join(dir, "history.jsonl"), j.writeHistory),
	}
	for _, key := range keys {
		errs = append(errs, writeFile(filepath.Join(dir, strings.ReplaceAll(key, "/", "-")+".html"), func(w io.Writer) error {
			return j.history.Draw(w, key, patience/6)
		}))
	}
	return errors.Join(errs...)
}

func (j *journal) writeHistory(w io.Writer) (err error) {
	type line struct {
		Key string `json:"key,omitempty"`
		*history.Op
		Scan     *history.Scan     `json:"scan,omitempty"`
		Watch    int               `json:"watch,omitempty"`
		Sighting *history.Sighting `json:"sighting,omitempty"`
		Transfer *history.Transfer `json:"transfer,omitempty"`
		Audit    *history.Audit    `json:"audit,omitempty"`
	}
	h, encoder := &j.history, json.NewEncoder(w)
	write := func(l line) {
		if err == nil {
			err = encoder.Encode(l)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(h.Ops)) {
		for _, op := range h.Ops[key] {
			write(line{Key: key, Op: &op})
		}
	}
	for _, s := range h.Scans {
		write(line{Scan: &s})
	}
	for i, watch := range h.Watches {
		for _, s := range watch {
			write(line{Watch: i + 1, Sighting: &s})
		}
	}
	for _, t := range h.Transfers {
		write(line{Transfer: &t})
	}
	for _, a := range h.Audits {
		write(line{Audit: &a})
	}
	return err
}

func writeFile(path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	return errors.Join(fill(w), w.Flush(), f.Close())
}
