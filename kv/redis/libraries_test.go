package redis

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	redsyncpool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	goredis "github.com/redis/go-redis/v9"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// A libraryUser begins to use a library, and returns what it goes on with after a failover.
type libraryUser func(t *testing.T, p port) (goOn func(*testing.T))

// The node that the clients use is killed while they hold locks. Another node then answers at
// its address, as behind a load balancer, with no script in its cache.
func TestLocksAndRateLimitersWorkThroughAFailover(t *testing.T) {
	t.Parallel()
	cluster := kvtest.New(t, kvtest.Options{Nodes: 3})
	l := &sharedListener{TCPListener: listen(t).(*net.TCPListener)}
	t.Cleanup(func() { must(t, l.TCPListener.Close()) })
	stop := l.serve(t, cluster.DB(0))

	secondHalves := map[string]func(*testing.T){}
	for name, user := range map[string]libraryUser{
		"redsync": useRedsync, "redislock": useRedislock, "redis_rate": useRedisRate,
		"redis-py": useRedisPyLock, "rate-limiter-flexible": useRateLimiterFlexible,
	} {
		secondHalves[name] = user(t, port{addr: l.Addr().String()})
	}
	cluster.Kill(0)
	stop()
	defer l.serve(t, cluster.DB(1))()

	var wg sync.WaitGroup
	for name, goOn := range secondHalves {
		wg.Go(func() { t.Run(name, goOn) })
	}
	wg.Wait()
}

// A sharedListener keeps its address from one port to the next.
type sharedListener struct{ *net.TCPListener }

func (l *sharedListener) Close() error { return l.SetDeadline(pastDeadline()) }

func (l *sharedListener) Accept() (net.Conn, error) {
	socket, err := l.TCPListener.Accept()
	if err != nil {
		return nil, net.ErrClosed
	}
	return socket, nil
}

func (l *sharedListener) serve(t *testing.T, db *kv.DB) (stop func()) {
	must(t, l.SetDeadline(time.Time{}))
	lim := defaultLimits(0)
	lim.pipelineBudget, lim.scriptTime = patience, patience
	ctx, cancel := context.WithCancel(t.Context())
	var served sync.WaitGroup
	served.Go(func() { _ = serve(ctx, db, l, Options{}, lim) }) // It fails when its node is killed.
	return func() { cancel(); served.Wait() }
}

// slowMachine leaves go-redis its retries, by which it reconnects.
func slowMachine() goredis.Options { return goredis.Options{ReadTimeout: patience} }

func useRedsync(t *testing.T, p port) func(*testing.T) {
	locks := redsync.New(redsyncpool.NewPool(p.goRedis(t, slowMachine())))
	lock, rival := locks.NewMutex("redsync", redsync.WithExpiry(time.Hour)), locks.NewMutex("redsync", redsync.WithExpiry(time.Hour))
	succeeds := func(t *testing.T, call func() (bool, error)) {
		t.Helper()
		if ok, err := call(); !ok {
			t.Fatal(err)
		}
	}
	must(t, lock.Lock())
	succeeds(t, lock.Extend)
	return func(t *testing.T) {
		succeeds(t, lock.Extend)
		if _, taken := errors.AsType[*redsync.ErrTaken](rival.TryLock()); !taken {
			t.Fatal("the rival was not told that the lock is taken")
		}
		succeeds(t, lock.Unlock)
		must(t, rival.TryLock())
		if released, _ := lock.Unlock(); released {
			t.Error("the former holder released its rival's lock")
		}
	}
}

func useRedislock(t *testing.T, p port) func(*testing.T) {
	ctx, locks := t.Context(), redislock.New(p.goRedis(t, slowMachine()))
	lock, err := locks.ObtainMulti(ctx, []string{"lock/a", "lock/b"}, time.Hour, nil)
	must(t, err)
	must(t, lock.Refresh(ctx, time.Hour, nil))
	return func(t *testing.T) {
		must(t, lock.Refresh(ctx, 2*time.Hour, nil))
		if left, err := lock.TTL(ctx); err != nil || left <= time.Hour {
			t.Errorf("the lock has %v left, %v", left, err)
		}
		if _, err := locks.Obtain(ctx, "lock/b", time.Hour, nil); !errors.Is(err, redislock.ErrNotObtained) {
			t.Errorf("a rival got %v", err)
		}
		must(t, lock.Release(ctx))
		_, err := locks.Obtain(ctx, "lock/b", time.Hour, nil)
		must(t, err)
	}
}

func useRedisRate(t *testing.T, p port) func(*testing.T) {
	limiter, limit := redis_rate.NewLimiter(p.goRedis(t, slowMachine())), redis_rate.PerHour(5)
	expect := func(t *testing.T, want int) {
		allowed := 0
		for range 4 {
			res, err := limiter.Allow(t.Context(), "user", limit)
			must(t, err)
			allowed += res.Allowed
		}
		if allowed != want {
			t.Errorf("%d of 4 were allowed, want %d", allowed, want)
		}
	}
	expect(t, 4)
	return func(t *testing.T) {
		expect(t, 1)
		must(t, limiter.Reset(t.Context(), "user"))
		if res, err := limiter.AllowAtMost(t.Context(), "user", limit, 2); err != nil || res.Allowed != 2 {
			t.Errorf("after a reset: %+v, %v", res, err)
		}
	}
}

func useRedisPyLock(t *testing.T, p port) func(*testing.T) {
	return useProgram(t, nil, pythonWith(t, "redis.client", "python3-redis"), "testdata/lock.py", p.number())
}

func useRateLimiterFlexible(t *testing.T, p port) func(*testing.T) {
	return useProgram(t, nodeModules(t), program(t, "node"), "testdata/limiter.cjs", p.number())
}

// useProgram runs a program that prints "ready", reads a line, and ends with "done".
func useProgram(t *testing.T, env []string, args ...string) func(*testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	in, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	out := bufio.NewReader(pipe)
	if line, _ := out.ReadString('\n'); line != "ready\n" {
		rest, _ := io.ReadAll(out)
		t.Fatalf("%s:\n%s%s", args[1], line, rest)
	}
	return func(t *testing.T) {
		_, _ = io.WriteString(in, "\n") // A program that has died is reported below, with its output.
		if rest, _ := io.ReadAll(out); !strings.HasSuffix(string(rest), "done\n") {
			t.Errorf("%s:\n%s", args[1], rest)
		}
	}
}
