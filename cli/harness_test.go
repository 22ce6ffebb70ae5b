package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// deadline is for everything that a test waits for. It is reached only on failure.
const deadline = 60 * time.Second

var binary string // The kv command, built once.

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kv-test")
	if err != nil {
		panic(err)
	}
	if binary = filepath.Join(dir, "kv"); runtime.GOOS == "windows" {
		binary += ".exe"
	}
	code := 1
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./kv").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building kv: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// A user runs kv with an environment and a working directory of their own.
type user struct {
	t     *testing.T
	home  string
	dir   string // What KV_DIR names at first.
	env   []string
	input string
}

// newUser also makes the test parallel.
func newUser(t *testing.T) user {
	t.Parallel()
	u := user{t: t, home: t.TempDir()}
	u.dir = filepath.Join(u.home, "data")
	u.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KV_") })
	return u.with("KV_DIR="+u.dir, "HOME="+u.home, "XDG_DATA_HOME="+u.home, "XDG_CONFIG_HOME="+u.home,
		"PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func (u user) with(env ...string) user {
	u.env = slices.Concat(u.env, env)
	return u
}

func (u user) piping(input string) user {
	u.input = input
	return u
}

func (u user) write(name, content string) string {
	u.t.Helper()
	if err := os.WriteFile(filepath.Join(u.home, name), []byte(content), 0o600); err != nil {
		u.t.Fatal(err)
	}
	return name
}

func (u user) read(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(filepath.Join(u.home, name))
	if err != nil {
		u.t.Fatal(err)
	}
	return string(data)
}

func (u user) wantAbsent(name string) {
	u.t.Helper()
	if _, err := os.Stat(filepath.Join(u.home, name)); err == nil {
		u.t.Errorf("%s was made", name)
	}
}

func (u user) wantPrivate(name string) {
	u.t.Helper()
	info, err := os.Stat(filepath.Join(u.home, name))
	if err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		u.t.Errorf("%s is not its owner's alone: %v, %v", name, info, err)
	}
}

// ok runs kv, which must succeed, and returns its output.
func (u user) ok(args ...string) string {
	u.t.Helper()
	return u.start(args...).exits(0).stdout.String()
}

func (u user) prints(want string, args ...string) {
	u.t.Helper()
	if got := u.ok(args...); got != want {
		u.t.Errorf("kv %.200q printed %.500q, want %.500q", args, got, want)
	}
}

// fails runs kv, which must exit with code, print no data, and mention cause.
func (u user) fails(code int, cause string, args ...string) string {
	u.t.Helper()
	p := u.start(args...).exits(code)
	if p.stdout.String() != "" || !strings.Contains(p.stderr.String(), cause) {
		u.t.Errorf("%v\nwant no output, and a message with %q", p, cause)
	}
	return p.stderr.String()
}

func decode[T any](u user, args ...string) (v T) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(u.ok(append(args, "--json")...)), &v); err != nil {
		u.t.Fatalf("kv %q: %v", args, err)
	}
	return v
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// A process is killed when its test ends, if not before.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

func (p *process) String() string {
	return fmt.Sprintf("%.200q\nstdout: %.2000q\nstderr: %s", p.cmd.Args[1:], p.stdout.String(), p.stderr.String())
}

func (u user) start(args ...string) *process { return u.prepare(binary, args...).start() }

func (u user) prepare(program string, args ...string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), 2*deadline)
	u.t.Cleanup(cancel)
	p := &process{t: u.t, cmd: exec.CommandContext(ctx, program, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.WaitDelay = u.home, u.env, deadline
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(u.input), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	p.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// stop ends the process as an operator would.
func (p *process) stop() {
	p.t.Helper()
	if runtime.GOOS == "windows" {
		p.kill()
		return
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.exits(0)
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(deadline):
		p.t.Fatalf("it does not end: %v", p)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("exit code %d, want %d: %v", got, code, p)
	}
	return p
}

// awaits returns once the output holds text.
func (p *process) awaits(text string) *process {
	p.t.Helper()
	for end := time.Now().Add(deadline); !strings.Contains(p.stdout.String(), text); {
		select {
		case <-p.done:
			end = time.Time{}
		case <-time.After(5 * time.Millisecond):
		}
		if time.Now().After(end) && !strings.Contains(p.stdout.String(), text) {
			p.t.Fatalf("%q does not come: %v", text, p)
		}
	}
	return p
}

// field returns what a node's ready line says of name.
func (p *process) field(name string) string {
	p.t.Helper()
	line := p.awaits("\n").stdout.String()
	for _, word := range strings.Fields(line) {
		if value, ok := strings.CutPrefix(word, name+"="); ok && strings.HasPrefix(line, "ready ") {
			return value
		}
	}
	p.t.Fatalf("no ready line with %s: %v", name, p)
	return ""
}

// serve starts a node on a free port, and returns when it is ready.
func (u user) serve(flags ...string) *process {
	u.t.Helper()
	return u.with("KV_LISTEN=127.0.0.1:0", "KV_NESTS=4").start(append([]string{"serve"}, flags...)...).awaits("ready ")
}

func needs(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		if os.Getenv("POGOKV_TEST_ALL") == "1" {
			t.Fatalf("POGOKV_TEST_ALL=1, but %s is not installed", program)
		}
		t.Skipf("%s is not installed", program)
	}
}
