package redis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// patience is for things that take milliseconds on an idle machine.
const patience = 60 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leaveOut ends a test that lacks an outside program.
func leaveOut(t *testing.T, what, remedy string) {
	t.Helper()
	if os.Getenv("POGOKV_TEST_ALL") == "1" {
		t.Fatalf("POGOKV_TEST_ALL=1, but %s is missing: %s", what, remedy)
	}
	t.Skipf("left out the test with %s: %s", what, remedy)
}

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		leaveOut(t, name, "install it and put it on the PATH")
	}
	return path
}

func openDB(t testing.TB, config kv.Config) *kv.DB {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	db, err := kv.Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// A port is a running front end.
type port struct {
	db   *kv.DB
	addr string
	stop func() error
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return l
}

// start serves db. Writes get longer than usual, for a machine that is busy.
func start(t testing.TB, db *kv.DB, o Options, changes ...func(*limits)) port {
	t.Helper()
	lim := defaultLimits(0)
	lim.pipelineBudget, lim.scriptTime = patience, patience
	for _, change := range changes {
		change(&lim)
	}
	l := listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- serve(ctx, db, l, o, lim) }()
	p := port{db: db, addr: l.Addr().String(), stop: sync.OnceValue(func() error { cancel(); return <-done })}
	t.Cleanup(func() {
		if err := p.stop(); !errors.Is(err, kv.ErrClosed) {
			must(t, err)
		}
	})
	return p
}

// alone serves a new single node.
func alone(t testing.TB, changes ...func(*limits)) port {
	t.Helper()
	return start(t, openDB(t, kv.Config{}), Options{}, changes...)
}

// secured serves a new single node with a secret, and returns a token for it.
func secured(t *testing.T, o Options, access kv.Access, changes ...func(*limits)) (port, string) {
	t.Helper()
	secret := kv.NewSecret()
	token, err := kv.NewToken(secret, access)
	must(t, err)
	return start(t, openDB(t, kv.Config{Secret: secret}), o, changes...), token
}

// A rawClient shows exactly what was sent to it.
type rawClient struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

func (p port) dial(t testing.TB) *rawClient {
	t.Helper()
	socket, err := net.Dial("tcp", p.addr)
	must(t, err)
	return newRawClient(t, socket)
}

func newRawClient(t testing.TB, socket net.Conn) *rawClient {
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(2*patience)))
	return &rawClient{t: t, Conn: socket, in: bufio.NewReader(socket)}
}

func encode(args ...string) string {
	var w resp.Writer
	w.Array(len(args))
	for _, arg := range args {
		w.Text(arg)
	}
	return string(w.Bytes())
}

func (w *rawClient) send(raw string) {
	w.t.Helper()
	_, err := io.WriteString(w, raw)
	must(w.t, err)
}

// A reply is the first line of one, or its type and string, with what it nests.
type reply struct {
	text  string
	items []reply
}

func (r reply) String() string {
	if len(r.items) == 0 {
		return r.text
	}
	return fmt.Sprint(r.text[:1], r.items)
}

func (w *rawClient) reply() reply {
	w.t.Helper()
	line, err := w.in.ReadString('\n')
	must(w.t, err)
	r := reply{text: strings.TrimSuffix(line, "\r\n")}
	n, _ := strconv.Atoi(r.text[1:])
	switch kind := line[0]; {
	case (kind == '$' || kind == '=') && n >= 0:
		body := make([]byte, n+2)
		_, err := io.ReadFull(w.in, body)
		must(w.t, err)
		r.text = line[:1] + "'" + string(body[:n]) + "'"
	case kind == '%':
		n *= 2
		fallthrough
	case kind == '*' || kind == '~':
		for range n {
			r.items = append(r.items, w.reply())
		}
	}
	return r
}

func (w *rawClient) do(args ...string) reply {
	w.t.Helper()
	w.send(encode(args...))
	return w.reply()
}

// expect checks the next reply. In want, "..." stands for all the rest.
func (w *rawClient) expect(command, want string) {
	w.t.Helper()
	got := w.reply().String()
	if prefix, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		w.t.Fatalf("%.80s: got %.300s, want %.300s", command, got, want)
	}
}

// script sends lines of the form "command => reply" as one pipeline.
func (w *rawClient) script(lines ...string) {
	w.t.Helper()
	var all strings.Builder
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		all.WriteString(command + "\r\n")
	}
	w.send(all.String())
	for _, line := range lines {
		command, want, _ := strings.Cut(line, " => ")
		w.expect(command, want)
	}
}

func (w *rawClient) expectClosed() {
	w.t.Helper()
	if rest, err := io.ReadAll(w.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is still open: %q, %v", rest, err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
