package redis

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/pogokv/pogokv/kv"
)

// certificate returns the two sides of one for 127.0.0.1.
func certificate() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return &tls.Config{Certificates: s.TLS.Certificates}, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

// exposed is a listener on loopback that claims to be on every interface.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 6379} }

func TestAPortBeyondLoopbackNeedsATokenAndACertificate(t *testing.T) {
	t.Parallel()
	open, locked := openDB(t, kv.Config{}), openDB(t, kv.Config{Secret: kv.NewSecret()})
	cert, _ := certificate()
	for _, c := range []struct {
		db   *kv.DB
		o    Options
		want error
	}{
		{open, Options{TLS: cert}, kv.ErrInvalid}, {locked, Options{}, kv.ErrInvalid}, {locked, Options{TLS: &tls.Config{}}, kv.ErrInvalid},
		{locked, Options{TLS: cert}, nil}, {open, Options{Insecure: true}, nil},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		l := exposed{listen(t)}
		if err := Serve(ctx, c.db, l, c.o); !errors.Is(err, c.want) {
			t.Errorf("secured %v, %+v: got %v, want %v", c.db.Secured(), c.o, err, c.want)
		}
		if err := l.Close(); !errors.Is(err, net.ErrClosed) {
			t.Error("Serve left its listener open")
		}
	}
}

func TestOnlyATokenOpensASecuredPort(t *testing.T) {
	t.Parallel()
	p, token := secured(t, Options{}, kv.ReadOnly)
	foreign, err := kv.NewToken(kv.NewSecret(), kv.ReadWrite)
	must(t, err)
	var before, after []string
	for name, cmd := range newCommands() {
		line := name + strings.Repeat(" 1", max(cmd.arity, -cmd.arity)-1)
		if !strings.Contains("hello auth quit reset", name) || name == "set" {
			before = append(before, line+" => -NOAUTH...")
		}
		if cmd.is(writes) {
			after = append(after, line+" => -NOPERM...")
		}
	}
	w := p.dial(t)
	w.script(
		"HELLO 3 => -NOAUTH...", "AUTH nonsense => -WRONGPASS...", `AUTH "" => -WRONGPASS...`,
		"HELLO 3 AUTH default "+foreign+" => -WRONGPASS...", "AUTH admin "+token+" => -WRONGPASS...",
	)
	w.script(before...)
	w.script("AUTH "+token+" => +OK", "SELECT 0 => +OK", "MGET 1 2 => *[$-1 $-1]")
	w.script(after...)
	w.script(
		"MULTI => +OK", "SET 1 1 => -NOPERM...", "EXEC => -EXECABORT...", "DBSIZE => :0",
		"RESET => +RESET", "GET 1 => -NOAUTH...",
	)
}

func TestOnlyCommandsMarkedAsWritesChangeAnything(t *testing.T) {
	t.Parallel()
	p := alone(t)
	version, err := p.db.Put(t.Context(), "1", []byte("1"), kv.TTL(time.Hour))
	must(t, err)
	for name, cmd := range newCommands() {
		if !cmd.is(writes) {
			for n := range 5 {
				p.dial(t).do(strings.Fields(name + strings.Repeat(" 1", n))...)
			}
		}
	}
	if c, err := p.db.Get(t.Context(), "1"); err != nil || c.Version != version {
		t.Errorf("a command that a read-only token may run has changed the key: %+v, %v", c, err)
	}
}

func TestAClientWithoutATokenGetsLittleRoomAndLittleTime(t *testing.T) {
	t.Parallel()
	p, token := secured(t, Options{}, kv.ReadWrite)
	for _, header := range []string{"*11\r\n", "*2\r\n$4\r\nAUTH\r\n$5000\r\n"} {
		w := p.dial(t)
		w.send(header)
		w.expect(header, "-NOAUTH...")
		w.expectClosed()
	}
	hasty := start(t, p.db, Options{}, func(l *limits) { l.handshakeTimeout = 2 * time.Second })
	known := hasty.dial(t)
	known.script("AUTH "+token+" => +OK", "SET k "+strings.Repeat("x", 5000)+" => +OK")
	hasty.dial(t).expectClosed()
	known.script("PING => +PONG")
}

func TestTLSCarriesTheToken(t *testing.T) {
	t.Parallel()
	server, client := certificate()
	p, token := secured(t, Options{TLS: server}, kv.ReadWrite)
	must(t, p.goRedis(t, goredis.Options{TLSConfig: client, Password: token}).Set(t.Context(), "k", "v", 0).Err())
	plain := p.dial(t)
	plain.send("AUTH " + token + "\r\nGET k\r\n")
	plain.expectClosed()
}

func TestAWebPageCannotDriveThePort(t *testing.T) {
	t.Parallel()
	p := alone(t)
	p.dial(t).script("SET /k v => +OK")
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodOptions, "DEL", "SET"} {
		request, err := http.NewRequest(method, "http://"+p.addr+"/k", strings.NewReader("\r\nFLUSHDB\r\n"))
		must(t, err)
		var raw strings.Builder
		must(t, request.Write(&raw))
		w := p.dial(t)
		w.send(raw.String())
		w.expectClosed()
	}
	p.dial(t).script("GET /k => $'v'")
}

func TestNonsenseEndsOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	p := alone(t)
	w := p.dial(t)
	w.send("SET k v\r\n*1\r\n$9223372036854775807\r\nDEL k\r\n")
	w.expect("the command before", "+OK")
	w.expect("the nonsense", "-ERR Protocol error: invalid bulk length")
	w.expectClosed()
	p.dial(t).script("GET k => $'v'")
}

func TestClientsPastTheLimitAreTurnedAway(t *testing.T) {
	t.Parallel()
	p := alone(t, func(l *limits) { l.clients = 1 })
	first := p.dial(t)
	first.script("PING => +PONG")
	p.dial(t).expect("a second client", "-ERR max number of clients reached")
	must(t, first.Close())
	eventually(t, "there is room again", func() bool {
		w := p.dial(t)
		_, _ = fmt.Fprint(w, "PING\r\n")
		line, _ := w.in.ReadString('\n')
		return line == "+PONG\r\n"
	})
}

func TestAClientThatWritesBeforeItReadsLearnsWhyItIsTurnedAway(t *testing.T) {
	t.Parallel()
	p := alone(t, func(l *limits) { l.clients, l.lingerTime = 0, time.Minute })
	pipeline, _, _ := flood()
	w := p.dial(t)
	w.send(pipeline)
	w.expect("the pipeline", "-ERR max number of clients reached")
	must(t, w.Close())
}

// flood is a pipeline that, like its replies, is more than sockets can hold.
func flood() (pipeline string, commands int, reply string) {
	text := strings.Repeat("x", 16<<10)
	return strings.Repeat(encode("ECHO", text), 1500), 1500, "$'" + text + "'"
}

func TestAClientMayWriteAWholePipelineBeforeItReads(t *testing.T) {
	t.Parallel()
	server, client := certificate()
	plain := alone(t)
	secure := start(t, plain.db, Options{TLS: server})
	pipeline, commands, reply := flood()
	for _, w := range []*rawClient{plain.dial(t), newRawClient(t, tls.Client(secure.dial(t).Conn, client))} {
		w.send(pipeline)
		for range commands {
			w.expect("ECHO", reply)
		}
		w.script("PING => +PONG")
	}
}

func TestAClientThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	p := alone(t, func(l *limits) { l.readAheadBytes, l.sendTimeout = 1<<20, 200*time.Millisecond })
	pipeline, _, _ := flood()
	w := p.dial(t)
	for range 8 {
		if _, err := w.Write([]byte(pipeline)); err != nil {
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				t.Fatal("the connection was left open")
			}
			return
		}
	}
	t.Fatal("the port has taken all that was sent")
}

func TestAllThatWasReceivedIsAppliedAfterTheClientHasGone(t *testing.T) {
	t.Parallel()
	p := alone(t)
	const rounds = 500
	for database, format := range []string{
		"SET key/%d value\r\n",
		"GET key/%d\r\nMULTI\r\nSET key/%[1]d value\r\nEXEC\r\n",
		"COMMAND\r\nSET key/%d value\r\n", // Long replies, which are sent before the pipeline ends.
	} {
		pipeline := fmt.Sprintf("SELECT %d\r\n", database)
		for i := range rounds {
			pipeline += fmt.Sprintf(format, i)
		}
		w := p.dial(t)
		w.send(pipeline)
		must(t, w.Close())
		eventually(t, "every SET is applied", func() bool {
			n, err := p.db.Count(t.Context(), kv.Range{})
			return err == nil && n == (database+1)*rounds
		})
	}
}

func TestServeEndsWithItsContextOrItsDB(t *testing.T) {
	t.Parallel()
	p := alone(t)
	idle, stuck := p.dial(t), p.dial(t)
	idle.script("PING => +PONG")
	pipeline, _, _ := flood()
	stuck.send(pipeline)
	must(t, p.stop())
	idle.expectClosed()

	done, l := make(chan error), listen(t)
	go func() { done <- Serve(t.Context(), p.db, l, Options{}) }()
	w := port{addr: l.Addr().String()}.dial(t)
	w.script("PING => +PONG")
	must(t, p.db.Close())
	if err := <-done; !errors.Is(err, kv.ErrClosed) {
		t.Errorf("Serve returned %v", err)
	}
	w.expectClosed()
}
