// Package fleet runs "kv serve" processes on loopback, none of which outlives
// the process that started it.
package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Options describe a fleet.
type Options struct {
	Binary string   // The kv command.
	Dir    string   // Gets a directory and a log for each node.
	Flags  []string // For every "kv serve".
	// Fronted makes each node advertise another port than its own, on which
	// the caller relays.
	Fronted bool
	// Exited, if set, is called when a process has ended, before those who wait
	// for that go on. expected says that it was killed, stopped or dismissed.
	Exited func(n *Node, expected bool, how error)
}

// A Fleet owns its nodes' processes and ports. It is for one goroutine.
type Fleet struct {
	opts  Options
	leash *leash
	ports []io.Closer
	nodes []*Node
}

// A Node is a name, a directory and a port, for which one process at a time runs.
type Node struct {
	Name      string
	Listen    string
	Advertise string
	Dir, Log  string

	fleet *Fleet
	run   atomic.Pointer[run]
}

// A run is one process.
type run struct {
	process  *os.Process
	expected atomic.Bool
	ready    chan struct{}
	ended    chan struct{}
	err      error // Set before ended is closed.
}

// New returns a fleet with no nodes.
func New(o Options) (*Fleet, error) {
	l, err := newLeash()
	if err != nil {
		return nil, fmt.Errorf("tying the nodes to this process: %w", err)
	}
	return &Fleet{opts: o, leash: l}, nil
}

// Add makes a node, and does not start it. Nodes are named n1, n2 and so on.
func (f *Fleet) Add() (n *Node, err error) {
	name := fmt.Sprintf("n%d", len(f.nodes)+1)
	n = &Node{Name: name, Dir: filepath.Join(f.opts.Dir, name), Log: filepath.Join(f.opts.Dir, name+".log"), fleet: f}
	if n.Listen, err = f.reserve(); err != nil {
		return nil, err
	}
	if n.Advertise = n.Listen; f.opts.Fronted {
		if n.Advertise, err = f.reserve(); err != nil {
			return nil, err
		}
	}
	f.nodes = append(f.nodes, n)
	return n, nil
}

// Close kills every node and gives up the ports. It leaves the files.
func (f *Fleet) Close() {
	for _, n := range f.nodes {
		n.Kill()
	}
	for _, port := range f.ports {
		port.Close()
	}
	f.leash.close()
}

// Start starts the node's process, with members as its join list.
func (n *Node) Start(members []*Node) error {
	var join []string
	for _, m := range members {
		join = append(join, m.Advertise)
	}
	log, err := os.OpenFile(n.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	o := n.fleet.opts
	r := &run{ready: make(chan struct{}), ended: make(chan struct{})}
	cmd := exec.Command(o.Binary, slices.Concat([]string{
		"serve", "--dir", n.Dir, "--name", n.Name, "--listen", n.Listen,
		"--advertise", n.Advertise, "--join", strings.Join(join, ","),
	}, o.Flags)...)
	// The user's own settings must not send a node to their cluster.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KV_") })
	cmd.Stdout, cmd.Stderr = &readyWatcher{ready: r.ready}, log
	if err := n.fleet.leash.start(cmd); err != nil {
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	r.process = cmd.Process
	n.run.Store(r)
	go func() {
		defer close(r.ended)
		if r.err = cmd.Wait(); o.Exited != nil {
			o.Exited(n, r.expected.Load(), r.err)
		}
	}()
	return nil
}

// A readyWatcher is a node's standard output, whose one line says "ready".
type readyWatcher struct {
	ready chan struct{}
	once  sync.Once
}

func (w *readyWatcher) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("ready")) {
		w.once.Do(func() { close(w.ready) })
	}
	return len(p), nil
}

// Process identifies the node's latest process.
func (n *Node) Process() *os.Process { return n.run.Load().process }

// Running reports whether the node has a process.
func (n *Node) Running() bool {
	r := n.run.Load()
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// Ready waits for the node to say that it is.
func (n *Node) Ready(ctx context.Context) error {
	r := n.run.Load()
	select {
	case <-r.ready:
		return nil
	case <-r.ended:
		return fmt.Errorf("%s ended before it was ready: %s", n.Name, n.LastWords())
	case <-ctx.Done():
		return fmt.Errorf("%s is not ready (%w): %s", n.Name, ctx.Err(), n.LastWords())
	}
}

// LastWords returns the line of the node's log that begins a panic, or else its last.
func (n *Node) LastWords() string {
	log, err := os.ReadFile(n.Log)
	if err != nil {
		return err.Error()
	}
	var line string
	for line = range strings.Lines(string(log)) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			break
		}
	}
	return strings.TrimSpace(line)
}

// Dismiss says that the node's process is about to end by itself, with reason.
func (n *Node) Dismiss() { n.run.Load().expected.Store(true) }

// Kill ends the node's process as kill -9 does, and waits for that.
func (n *Node) Kill() {
	if r := n.run.Load(); r != nil {
		r.expected.Store(true)
		_ = r.process.Kill() // It may have ended already.
		<-r.ended
	}
}

// Stop asks the node's process to end, and waits until it has done so cleanly.
func (n *Node) Stop(ctx context.Context) error {
	n.Dismiss()
	if err := terminate(n.Process()); errors.Is(err, errors.ErrUnsupported) {
		n.Kill()
		return nil
	}
	if err := n.Wait(ctx); err != nil {
		return err
	}
	if err := n.run.Load().err; err != nil {
		return fmt.Errorf("%s did not stop cleanly (%w): %s", n.Name, err, n.LastWords())
	}
	return nil
}

// Wait waits for the node's process to end.
func (n *Node) Wait(ctx context.Context) error {
	select {
	case <-n.run.Load().ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s has not stopped: %w", n.Name, ctx.Err())
	}
}

// Freeze suspends the node's process, or with false lets it go on.
func (n *Node) Freeze(frozen bool) error { return freeze(n.Process(), frozen) }
