// Package share lets any number of commands use one directory at once.
//
// The command that holds the directory's lock file is its owner: it opens the
// database, and serves it on a socket there. The other commands are its clients.
// An owner that is done tells its clients so, and waits only for their calls in
// flight. Each client then finds the next owner, or becomes the owner itself. So a
// command that runs for long keeps no short one from ending.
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

	// retryPause is the pause between attempts to find or become the owner.
	retryPause = 5 * time.Millisecond
	// inUseWait bounds the wait for a directory that a node or another program has
	// open, since neither need ever give it up.
	inUseWait = 1500 * time.Millisecond
	// yieldPause is how long a command that has released the directory to a node
	// waits before it tries the lock again, so that the node gets there first.
	yieldPause = 300 * time.Millisecond
)

// The first byte on a connection to the socket says what the connection is for.
const (
	forCalls  = 'c' // The database's own protocol follows.
	forNotice = 'n' // The owner answers with its kind, and hangs up when it leaves.
	forYield  = 'y' // A node wants the directory. The owner answers with its kind.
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
	config  kv.Config
	wait    time.Duration
	session *session
}

// A session is a command's use of the directory under one owner, which may be this process.
type session struct {
	db     *kv.DB
	ending context.Context // Done once the owner wants to leave.
	end    context.CancelFunc
	calls  sync.Mutex // Held during a call that the owner waits for.
	closed chan struct{}
	err    error // From closing; set before closed is.
	ofNode bool  // The owner is a node that serves a cluster.
	ours   bool  // The owner is this process.
	alone  bool  // The owner is this process, and has no socket.
}

// New returns a Dir that opens config.Dir, or reaches its owner, when it is
// first used. Each time it must do so, it tries for as long as wait.
func New(config kv.Config, wait time.Duration) *Dir { return &Dir{config: config, wait: wait} }

// Use runs one call. The owner cannot leave meanwhile, so fn should not wait
// for anything but the database.
func (d *Dir) Use(ctx context.Context, fn func(*kv.DB) error) error {
	for {
		s, err := d.current(ctx)
		if err != nil {
			return err
		}
		s.calls.Lock()
		select {
		case <-s.closed:
			s.calls.Unlock()
		default:
			defer s.calls.Unlock()
			return fn(s.db)
		}
	}
}

// Follow runs a call that has no end of its own. When the owner leaves, fn's
// context ends, and fn is run again with the next owner.
func (d *Dir) Follow(ctx context.Context, fn func(context.Context, *kv.DB) error) error {
	for {
		s, err := d.current(ctx)
		if err != nil {
			return err
		}
		call, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(s.ending, cancel)
		err = fn(call, s.db)
		stop()
		cancel()
		if err == nil || ctx.Err() != nil || s.ending.Err() == nil {
			return err
		}
	}
}

// Close gives the directory up. An owner waits for its clients' calls.
func (d *Dir) Close() error {
	if d.session == nil {
		return nil
	}
	d.session.end()
	<-d.session.closed
	return d.session.err
}

// current returns the session, and first starts a new one if the last is ending.
func (d *Dir) current(ctx context.Context) (*session, error) {
	if s := d.session; s != nil {
		if s.ending.Err() == nil {
			return s, nil
		}
		if err := d.Close(); err != nil {
			return nil, err
		}
		if s.ofNode {
			// Opening the directory here would run that member with no port, cut off from its cluster.
			return nil, fmt.Errorf("%w: the node that served %s has stopped", kv.ErrUnavailable, d.config.Dir)
		}
		if s.ours {
			sleep(ctx, yieldPause)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, d.wait)
	defer cancel()
	for d.session = nil; d.session == nil; {
		owner, err := own(ctx, d.config, ownerCommand)
		switch {
		case err == nil:
			d.session = &session{db: owner.DB, ours: true, alone: owner.socket == nil}
			d.session.start(owner.wanted, owner.Close)
		case !errors.Is(err, errLocked):
			return nil, err
		default:
			if d.session, err = connect(ctx, d.config.Dir); err != nil && !sleep(ctx, retryPause) {
				return nil, fmt.Errorf("%w: another kv command has %s open and does not answer; it may be starting, stopping or suspended", kv.ErrUnavailable, d.config.Dir)
			}
		}
	}
	return d.session, nil
}

// start calls release between two calls, once leave is closed or the session ends.
func (s *session) start(leave <-chan struct{}, release func() error) {
	s.ending, s.end = context.WithCancel(context.Background())
	s.closed = make(chan struct{})
	go func() {
		select {
		case <-leave:
			s.end()
		case <-s.ending.Done():
		}
		s.calls.Lock()
		defer s.calls.Unlock()
		s.err = release()
		close(s.closed)
	}()
}

// connect starts a session as a client of dir's owner.
func connect(ctx context.Context, dir string) (*session, error) {
	notice, kind, err := handshake(ctx, dir, forNotice)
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
			return dial(ctx, dir, forCalls)
		},
	})
	if err != nil {
		hangUp()
		return nil, err
	}
	s := &session{db: db, ofNode: kind == ownerNode}
	s.start(leave, func() error {
		hangUp()
		return db.Close()
	})
	return s, nil
}

// sleep waits for d. It returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
