// Package share lets any number of commands use one directory at once. It may
// import kv.
//
// The command that holds the directory's lock file is its owner: it opens the
// database, and serves it on a socket there. The others are guests. An owner
// that is done tells its guests so and waits only for their calls in flight;
// each then finds the next owner, or becomes it. So a command that runs for
// long keeps no short one from ending.
//
// The lock is held from before the database is opened until after it is closed.
// While it is held, a missing socket means "wait". If it is free and the
// database is still in use, another program has embedded it.
package share

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const (
	lockName     = "kv.lock"
	socketName   = "kv.sock"
	databaseName = "cells.db"

	// retry is the pause between attempts to find or become the owner.
	retry = 5 * time.Millisecond
	// patience is how long a directory in use is waited for, where its user may
	// never give it up.
	patience = 1500 * time.Millisecond
	// courtesy is how long a command that has given way to a node stands back.
	courtesy = 300 * time.Millisecond
)

// The first byte on a connection says what it is for.
const (
	askCalls  = 'c' // The database's own protocol follows.
	askNotice = 'n' // The owner answers with its kind, and hangs up when it leaves.
	askYield  = 'y' // A node wants the directory. The owner answers with its kind.
)

// The kinds of owner.
const (
	ownerCommand = 'C'
	ownerNode    = 'N'
)

// Contents says what a directory holds.
type Contents int

// The answers of Inspect.
const (
	Missing  Contents = iota // There is no such directory.
	Nothing                  // It is empty.
	Other                    // It holds files, and no database.
	Database                 // It holds a database, or one is being made.
)

// Inspect looks into dir and changes nothing.
func Inspect(dir string) (Contents, error) {
	entries, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Missing, nil
	case err != nil:
		return Missing, err
	case len(entries) == 0:
		return Nothing, nil
	}
	for _, e := range entries {
		if e.Name() == databaseName || e.Name() == lockName {
			return Database, nil
		}
	}
	return Other, nil
}

// A Dir is one command's use of a directory. Its methods are called from one
// goroutine at a time.
type Dir struct {
	config kv.Config
	wait   time.Duration
	term   *term
}

// A term is a stretch of time with one owner, which may be this process.
type term struct {
	db     *kv.DB
	ending context.Context // Done once the owner wants to leave.
	end    context.CancelFunc
	calls  sync.Mutex // Held during a call that the owner waits for.
	closed chan struct{}
	err    error // From closing; set before closed is.
	ofNode bool  // The owner is a node that serves a cluster.
	ours   bool  // The owner is this process.
}

// New returns a Dir that opens config.Dir, or reaches its owner, when it is
// first used. Each time it must do so, it tries for as long as wait.
func New(config kv.Config, wait time.Duration) *Dir { return &Dir{config: config, wait: wait} }

// Use runs one call. The owner cannot leave meanwhile, so fn should not wait
// for anything but the database.
func (d *Dir) Use(ctx context.Context, fn func(*kv.DB) error) error {
	for {
		t, err := d.current(ctx)
		if err != nil {
			return err
		}
		t.calls.Lock()
		select {
		case <-t.closed:
			t.calls.Unlock()
		default:
			defer t.calls.Unlock()
			return fn(t.db)
		}
	}
}

// Follow runs a call that has no end of its own. When the owner leaves, fn's
// context ends, and fn is run again with the next owner.
func (d *Dir) Follow(ctx context.Context, fn func(context.Context, *kv.DB) error) error {
	for {
		t, err := d.current(ctx)
		if err != nil {
			return err
		}
		call, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(t.ending, cancel)
		err = fn(call, t.db)
		stop()
		cancel()
		if err == nil || ctx.Err() != nil || t.ending.Err() == nil {
			return err
		}
	}
}

// Close gives the directory up. An owner waits for its guests' calls.
func (d *Dir) Close() error {
	if d.term == nil {
		return nil
	}
	d.term.end()
	<-d.term.closed
	return d.term.err
}

// current returns a term that was not ending a moment ago.
func (d *Dir) current(ctx context.Context) (*term, error) {
	if t := d.term; t != nil {
		if t.ending.Err() == nil {
			return t, nil
		}
		if err := d.Close(); err != nil {
			return nil, err
		}
		if t.ofNode {
			// Taking its directory would put a node with no port in its place.
			return nil, fmt.Errorf("%w: the node that served %s has stopped", kv.ErrUnavailable, d.config.Dir)
		}
		if t.ours {
			pause(ctx, courtesy)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, d.wait)
	defer cancel()
	for d.term = nil; d.term == nil; {
		owner, err := own(ctx, d.config, ownerCommand)
		switch {
		case err == nil:
			d.term = &term{db: owner.DB, ours: true}
			d.term.start(owner.wanted, owner.Close)
		case !errors.Is(err, errLocked):
			return nil, err
		default:
			if d.term, err = visit(ctx, d.config.Dir); err != nil && !pause(ctx, retry) {
				return nil, fmt.Errorf("%w: another kv command has %s open and does not answer; it may be starting, stopping or suspended", kv.ErrUnavailable, d.config.Dir)
			}
		}
	}
	return d.term, nil
}

// start calls release between two calls, once leave is closed or the term ends.
func (t *term) start(leave <-chan struct{}, release func() error) {
	t.ending, t.end = context.WithCancel(context.Background())
	t.closed = make(chan struct{})
	go func() {
		select {
		case <-leave:
			t.end()
		case <-t.ending.Done():
		}
		t.calls.Lock()
		defer t.calls.Unlock()
		t.err = release()
		close(t.closed)
	}()
}

// visit becomes a guest of dir's owner.
func visit(ctx context.Context, dir string) (*term, error) {
	notice, kind, err := greet(ctx, dir, askNotice)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	leave := make(chan struct{})
	go func() {
		_, _ = notice.Read(make([]byte, 1))
		cancel()
		close(leave)
	}()
	hangUp := func() {
		notice.Close()
		<-leave
	}
	db, err := kv.Dial(ctx, kv.DialConfig{
		Addrs: []string{filepath.Join(dir, socketName)},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dial(ctx, dir, askCalls)
		},
	})
	if err != nil {
		hangUp()
		return nil, err
	}
	t := &term{db: db, ofNode: kind == ownerNode}
	t.start(leave, func() error {
		hangUp()
		return db.Close()
	})
	return t, nil
}

// pause reports whether ctx lasted for d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
