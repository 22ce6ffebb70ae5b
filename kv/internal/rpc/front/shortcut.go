package front

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// surveyTime is how often a node is asked which nests it keeps, and how long it has to answer.
	surveyTime = 500 * time.Millisecond
	// maxShortcutBytes is the largest op that takes a shortcut. It may have to be sent again.
	maxShortcutBytes = 16 << 10
)

// shortcuts lead straight to the keepers among a client's addresses. Any node can
// serve any call, so a wrong one costs a hop and nothing more.
type shortcuts struct {
	all    []*shortcut
	scouts sync.WaitGroup
}

type shortcut struct {
	links
	claim atomic.Pointer[claim] // Nil unless the node answered its last survey.
}

// A claim is a node's answer to a survey.
type claim struct {
	keeps nestSet
	// silent is closed when the node misses a survey, and ends the reads that wait for
	// it. The connection takes seconds to break, and writes must wait that long.
	silent chan struct{}
}

// open starts a scout for each of main's addresses, which ends with main's life.
func (s *shortcuts) open(main *links) {
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(main.addrs))) {
		way := new(shortcut)
		way.init(main.life, []string{addr}, main.options)
		s.all = append(s.all, way)
		s.scouts.Go(way.scout)
	}
}

func (s *shortcuts) close() {
	s.scouts.Wait()
	for _, way := range s.all {
		way.close()
	}
}

// to takes a link to the node that keeps the home of q's one key, or returns nil.
func (s *shortcuts) to(q *request) (*link, *claim) {
	var key string
	switch {
	case q.verb == verbRead && len(q.keys) == 1:
		key = q.keys[0]
	case q.verb == verbWrite && len(q.ops) == 1 && q.ops[0].Size() <= maxShortcutBytes:
		key = q.ops[0].Key
	default:
		return nil, nil
	}
	var home ident.Nest
	nests := 0
	for _, way := range s.all {
		c := way.claim.Load()
		if c == nil {
			continue
		}
		if len(c.keeps) != nests {
			home, nests = ident.Home(key, len(c.keeps)), len(c.keeps)
		}
		if c.keeps[home] {
			if l := way.usable(); l != nil {
				return l, c
			}
		}
	}
	return nil, nil
}

func (way *shortcut) scout() {
	ticker := time.NewTicker(surveyTime)
	defer ticker.Stop()
	for silent, failing := make(chan struct{}), false; ; {
		keeps, err := way.survey()
		if err == nil {
			way.claim.Store(&claim{keeps, silent})
		} else if !failing && way.life.Err() == nil {
			way.claim.Store(nil)
			close(silent)
			silent = make(chan struct{})
			way.options.Logger.Warn("calls do not go straight to a node", "addr", way.addrs[0], "err", err)
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-way.life.Done():
			return
		}
	}
}

func (way *shortcut) survey() (nestSet, error) {
	l, err := way.acquire(way.life)
	if err != nil {
		return nil, err
	}
	defer l.release()
	ctx, cancel := context.WithTimeout(way.life, surveyTime)
	defer cancel()
	body, err := l.conn.Call(ctx, kindSurvey, nil)
	if err != nil {
		return nil, err
	}
	var keeps nestSet
	r := codec.Reader{B: body}
	keeps.read(&r)
	return keeps, r.Done()
}

// A nestSet says of each of a cluster's nests whether it is in the set.
type nestSet []bool

func (s *nestSet) write(w *codec.Writer) {
	codec.WriteList(w, *s, func(in *bool, w *codec.Writer) { w.Bool(*in) })
}

func (s *nestSet) read(r *codec.Reader) {
	*s = codec.ReadList(r, func(in *bool, r *codec.Reader) { *in = r.Bool() })
	if len(*s) == 0 || len(*s) > ident.MaxNests {
		r.Fail()
	}
}
