package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest"
)

const (
	module = "github.com/pogokv/pogokv"
	// startPatience bounds the wait for servers to answer.
	startPatience = time.Minute
	logTail       = 1500
)

// A lab holds what all turns share.
type lab struct {
	settings
	dir   string
	log   io.Writer
	built map[string]string // The paths of programs, by package.
}

// A turn is one measurement of one entrant. It owns what that starts.
type turn struct {
	*lab
	ctx   context.Context // Also ends when a server does.
	fail  context.CancelCauseFunc
	data  string // An empty directory.
	undos []func()
	// regions is how many regions the servers are dealt to. With none, all are equally far apart.
	regions int

	mu   sync.Mutex // Guards pids against the proxies.
	pids []int      // In the order of the sites.
}

func (l *lab) take(ctx context.Context, measure func(*turn) ([]figure, error)) (_ []figure, err error) {
	t := &turn{lab: l}
	if t.data, err = os.MkdirTemp(l.dir, "turn-"); err != nil {
		return nil, err
	}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer func() {
		t.fail(nil)
		for _, undo := range slices.Backward(t.undos) {
			undo()
		}
		err = errors.Join(err, os.RemoveAll(t.data))
	}()
	figures, err := measure(t)
	if t.ctx.Err() != nil {
		err = context.Cause(t.ctx)
	}
	return figures, err
}

// atEnd has undo called when the turn ends, the last one first.
func (t *turn) atEnd(undo func()) { t.undos = append(t.undos, undo) }

func (t *turn) closeAtEnd(c io.Closer) { t.atEnd(func() { _ = c.Close() }) }

// build compiles a program inside its own module, once.
func (t *turn) build(mod, pkg string) (string, error) {
	if path, ok := t.built[pkg]; ok {
		return path, nil
	}
	fmt.Fprintln(t.log, "building", pkg)
	dir, err := exec.CommandContext(t.ctx, "go", "list", "-m", "-f", "{{.Dir}}", mod).Output()
	if err != nil {
		return "", fmt.Errorf("find %s (run this as \"go run -C bench/peers .\"): %w", mod, err)
	}
	cmd := exec.CommandContext(t.ctx, "go", "build", "-buildvcs=false", "-o", t.dir, pkg)
	cmd.Dir = strings.TrimSpace(string(dir))
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	t.built[pkg] = filepath.Join(t.dir, filepath.Base(pkg))
	return t.built[pkg], nil
}

// spawn runs a server until the turn ends, and returns the path of its output.
func (t *turn) spawn(program string, args ...string) (string, error) {
	output, err := os.CreateTemp(t.data, "log-")
	if err != nil {
		return "", err
	}
	defer output.Close()
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.data, output, output
	// The user's settings for their own servers must not reach these.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KV_") || strings.HasPrefix(v, "ETCD_") })
	if err := cmd.Start(); err != nil {
		return "", err
	}
	t.mu.Lock()
	t.pids = append(t.pids, cmd.Process.Pid)
	t.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // ProcessState says how it ended.
		text, _ := os.ReadFile(output.Name())
		t.fail(fmt.Errorf("%s has stopped (%v):\n%s", filepath.Base(program), cmd.ProcessState, text[max(len(text)-logTail, 0):]))
	}()
	t.atEnd(func() { <-ended })
	return output.Name(), nil
}

// await repeats try until it succeeds.
func (t *turn) await(try func(context.Context) error) error {
	for deadline := time.Now().Add(startPatience); ; {
		ctx, cancel := context.WithTimeout(t.ctx, 2*time.Second)
		err := try(ctx)
		if cancel(); err == nil {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("not ready after %v: %w", startPatience, err)
		} else if err := t.sleep(50 * time.Millisecond); err != nil {
			return err
		}
	}
}

func (t *turn) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

// A site is the addresses of one server.
type site struct {
	client string // For clients, if the server keeps them apart from peers.
	peer   string // Where it listens for its peers.
	via    string // Where they reach that: the same, or a proxy that delays.
}

// sites finds free ports for n servers that are rtt apart.
func (t *turn) sites(n int, rtt time.Duration) ([]site, error) {
	sites := make([]site, n)
	for i := range sites {
		s := &sites[i]
		for _, addr := range []*string{&s.client, &s.peer} {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return nil, err
			}
			defer l.Close() // Held until all are chosen, so that they differ.
			*addr = l.Addr().String()
		}
		if s.via = s.peer; rtt > 0 {
			p, err := startProxy(s.peer, t.delayTo(i, rtt))
			if err != nil {
				return nil, err
			}
			t.atEnd(p.close)
			s.via = p.listener.Addr().String()
		}
	}
	return sites, nil
}

// delayTo returns the delay on the way to site i.
func (t *turn) delayTo(i int, rtt time.Duration) delayer {
	if t.regions == 0 {
		return fixed(rtt / 2)
	}
	return func(conn net.Conn) (time.Duration, error) {
		t.mu.Lock()
		pids := t.pids
		t.mu.Unlock()
		from, err := findDialer(conn, pids)
		return kvtest.Regions{Count: t.regions, Between: rtt}.RTT(from, i) / 2, err
	}
}

// list joins what describe says of each site with commas.
func list(sites []site, describe func(int, site) string) string {
	parts := make([]string, len(sites))
	for i, s := range sites {
		parts[i] = describe(i, s)
	}
	return strings.Join(parts, ",")
}
