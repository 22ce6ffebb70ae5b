package faulttest

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// Every crash point that a running node can pass is in one of these lists.
var (
	writePoints = []string{
		"log/before-write", "log/before-sync", "log/after-sync", "log/before-rotate", "log/before-cut",
		"flush/before-commit", "flush/after-commit",
	}
	transactionPoints = []string{"transaction/prepared", "transaction/decided", "commit/resolved"}
	movePoints        = []string{"move/left", "move/prepared", "move/decided"}
	compactPoints     = []string{"compact/copy", "compact/before-swap", "compact/after-swap"}
	snapshotPoints    = []string{
		"snapshot/before-send", "install/stage", "snapshot/before-install",
		"install/before-commit", "install/after-commit", "snapshot/after-install",
	}
	changePoints = []string{
		"config/before-propose", "config/before-apply", "config/applied",
		"floor/enlisted", "floor/swapped", "floor/handed-over",
	}
	joinAndDropPoints = []string{
		"cluster/admitted", "meta/before-commit", "meta/after-commit",
		"drop/before-record", "drop/after-record", "drop/before-commit", "drop/after-commit",
	}
	dismissPoints  = []string{"floor/dismissed"}
	growthPoints   = []string{"grow/make-nest", "grow/begun", "grow/open-nest", "grow/begin-handover"}
	foundingPoints = []string{"cluster/pledged", "cluster/installed"}

	allPoints = slices.Concat(writePoints, transactionPoints, movePoints, compactPoints,
		snapshotPoints, changePoints, joinAndDropPoints, dismissPoints, growthPoints, foundingPoints)
)

// points sees the nodes of a world pass their crash points, and can stop them there.
type points struct {
	t *testing.T

	mu     sync.Mutex
	random *rand.Rand
	passes map[passage]int
	held   map[passage]<-chan struct{}
	trap   *trap
}

type passage struct {
	node int
	name string
}

// A trap cuts the power when a node reaches any of its points. From then on the
// victims fail at every point, so they write nothing more.
type trap struct {
	names    []string
	everyone bool // All nodes lose power, and not only the one at the point.
	spare    int  // Passes to let through first.
	sprung   context.CancelFunc
	at       passage
}

func (t *trap) hits(node int) bool { return t.at.name != "" && (t.everyone || t.at.node == node) }

func newPoints(t *testing.T) *points {
	return &points{t: t, random: rand.New(rand.NewPCG(1, 2)), passes: map[passage]int{}, held: map[passage]<-chan struct{}{}}
}

func (p *points) pass(node int, name string) error {
	p.mu.Lock()
	held := p.held[passage{node, name}]
	p.passes[passage{node, name}]++
	p.mu.Unlock()
	if held != nil {
		<-held
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(allPoints, name) {
		p.t.Errorf("no test stops a node at the point %s", name)
	}
	t := p.trap
	if t == nil {
		return nil
	}
	if t.at.name == "" && slices.Contains(t.names, name) {
		if t.spare--; t.spare < 0 {
			t.at = passage{node, name}
			t.sprung()
		}
	}
	if t.hits(node) {
		return story.ErrPowerCut
	}
	return nil
}

// count returns how often a node has reached a point.
func (p *points) count(node int, name string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.passes[passage{node, name}]
}

// hold makes a node wait at a point until ctx ends.
func (p *points) hold(ctx context.Context, node int, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[passage{node, name}] = ctx.Done()
}

// arm sets a trap that lets up to spare passes through. The context ends when it
// springs.
func (p *points) arm(ctx context.Context, names []string, everyone bool, spare int) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, sprung := context.WithCancel(ctx)
	p.trap = &trap{names: slices.Clone(names), everyone: everyone, spare: p.random.IntN(spare + 1), sprung: sprung}
	return ctx
}

// peek returns the trap as it stands.
func (p *points) peek() trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.trap
}

func (p *points) disarm() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = nil
}
