package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/pogokv/pogokv/kv"
)

func (p port) goRedis(t *testing.T, o goredis.Options) *goredis.Client {
	o.Addr = p.addr
	client := goredis.NewClient(&o)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func (p port) number() string {
	_, number, _ := net.SplitHostPort(p.addr)
	return number
}

// withAndWithoutPassword gives test an empty node and the password, if it has one.
func withAndWithoutPassword(t *testing.T, test func(t *testing.T, p port, password []string)) {
	t.Run("open", func(t *testing.T) { test(t, alone(t), nil) })
	t.Run("secured", func(t *testing.T) {
		p, token := secured(t, Options{}, kv.ReadWrite)
		test(t, p, []string{token})
	})
}

// output runs a program, which must succeed and print want.
func output(t *testing.T, want, stdin string, env []string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), want) {
		t.Fatalf("%s: %v; want %q in:\n%s", args[0], err, want, out)
	}
	return string(out)
}

func TestGoRedisWorksUnchanged(t *testing.T) {
	t.Parallel()
	withAndWithoutPassword(t, func(t *testing.T, p port, password []string) {
		ctx := t.Context()
		client := p.goRedis(t, goredis.Options{Password: strings.Join(password, "")})
		must(t, client.Set(ctx, "k", "v", time.Hour).Err())
		if got := fmt.Sprint(client.MGet(ctx, "k", "missing").Result()); got != "[v <nil>] <nil>" {
			t.Errorf("MGET: %s", got)
		}
		if err := client.Get(ctx, "missing").Err(); !errors.Is(err, goredis.Nil) {
			t.Errorf("GET of a missing key: %v", err)
		}
		if commands, err := client.Command(ctx).Result(); err != nil || !commands["get"].ReadOnly || commands["mset"].StepCount != 2 {
			t.Errorf("COMMAND: %v", err)
		}
		err := client.Watch(ctx, func(tx *goredis.Tx) error {
			must(t, client.Incr(ctx, "n").Err())
			_, err := tx.TxPipelined(ctx, func(pipe goredis.Pipeliner) error { return pipe.Incr(ctx, "n").Err() })
			return err
		}, "n")
		if !errors.Is(err, goredis.TxFailedErr) {
			t.Errorf("EXEC after a watched key changed: %v", err)
		}

		named := p.goRedis(t, goredis.Options{Password: strings.Join(password, ""), ClientName: "billing"})
		info, err := named.ClientInfo(ctx).Result()
		must(t, err)
		if info.Name != "billing" || info.Resp != 3 || !strings.HasPrefix(info.LibName, "go-redis") {
			t.Errorf("CLIENT INFO: %+v", info)
		}
	})
}

// nodeModules returns the environment in which Node.js finds the clients.
func nodeModules(t *testing.T) (env []string) {
	t.Helper()
	modules, err := filepath.Abs("../../.ci/clients/node_modules")
	must(t, err)
	if _, err := os.Stat(modules); err != nil {
		leaveOut(t, "the clients for Node.js", "run npm ci in .ci/clients")
	}
	return []string{"NODE_PATH=" + modules}
}

func TestNodeClientsWorkUnchanged(t *testing.T) {
	t.Parallel()
	node, env := program(t, "node"), nodeModules(t)
	for _, client := range []string{"node-redis", "ioredis"} {
		t.Run(client, func(t *testing.T) {
			withAndWithoutPassword(t, func(t *testing.T, p port, password []string) {
				args := append([]string{node, "testdata/clients.cjs", client, p.number()}, password...)
				output(t, "done", "", env, args...)
			})
		})
	}
}

// pythonWith returns a Python that can import module.
func pythonWith(t *testing.T, module, debianPackage string) string {
	t.Helper()
	// The first Python on the PATH may not be the one with the system's packages.
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if exec.Command(python, "-c", "import "+module).Run() == nil {
			return python
		}
	}
	leaveOut(t, "Python's "+module, "install "+debianPackage)
	return ""
}

func TestRedisPyWorksUnchanged(t *testing.T) {
	t.Parallel()
	python := pythonWith(t, "redis.client", "python3-redis")
	withAndWithoutPassword(t, func(t *testing.T, p port, password []string) {
		output(t, "done", "", nil, append([]string{python, "testdata/client.py", p.number()}, password...)...)
	})
}

func TestDjangoClearsOnlyItsOwnDatabase(t *testing.T) {
	t.Parallel()
	python, p := pythonWith(t, "django_redis", "python3-django-redis"), alone(t)
	p.dial(t).script("SET :1:page v => +OK", "SELECT 10 => +OK", "SET :1:page v => +OK")
	output(t, "done", "", nil, python, "testdata/django_cache.py", p.number())
	p.expectStoredKeys(t, ":1:page __redis_db__/1/:1:after __redis_db__/10/:1:page")
}

func TestRedisCLIWorksUnchanged(t *testing.T) {
	t.Parallel()
	path := program(t, "redis-cli")
	withAndWithoutPassword(t, func(t *testing.T, p port, password []string) {
		var env []string
		for _, token := range password {
			env = []string{"REDISCLI_AUTH=" + token}
		}
		cli := func(want, stdin string, args ...string) {
			t.Helper()
			output(t, want, stdin, env, append([]string{path, "-h", "127.0.0.1", "-p", p.number()}, args...)...)
		}
		cli("OK\n2\n2\n", "SET n 1\nINCR n\nGET n\n")
		cli("(nil)", "", "-3", "--no-raw", "GET", "missing")
		var load strings.Builder
		for i := range 1000 {
			load.WriteString(encode("SET", fmt.Sprintf("key/%03d", i), "v"))
		}
		cli("errors: 0, replies: 1000", load.String(), "--pipe")
		cli("key/098\nkey/099\n", "", "--scan", "--pattern", "key/0*")
		cli("OK", "", "-n", "1", "FLUSHDB")
		cli("no database is selected", "", "-n", "16", "FLUSHDB")
		cli("1001", "", "DBSIZE")
	})
}

func TestRedisBenchmarkRuns(t *testing.T) {
	t.Parallel()
	path, p := program(t, "redis-benchmark"), alone(t)
	out := output(t, `"MSET (10 keys)"`, "", nil, path, "-h", "127.0.0.1", "-p", p.number(), "-t", "ping,set,get,incr,mset", "-n", "200", "--csv")
	if strings.Contains(out, "WARN") || strings.Contains(out, "ERR") {
		t.Errorf("redis-benchmark complains:\n%s", out)
	}
	if n, err := p.db.Add(t.Context(), "counter:__rand_int__", 0); err != nil || n < 200 {
		t.Errorf("its counter is %d, %v", n, err)
	}
}
