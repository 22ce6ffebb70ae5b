//go:build unix

package cli_test

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// freeAddrs returns n loopback addresses that nothing listens on.
func freeAddrs(t *testing.T, n int) (addrs []string) {
	for range n {
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", unusedPort(t)))
	}
	return addrs
}

// connect waits for a port to open. The connection is closed when the test ends.
func connect(t *testing.T, addr string) net.Conn {
	t.Helper()
	for end := time.Now().Add(deadline); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(deadline))
			return conn
		}
		if time.Now().After(end) {
			t.Fatal(err)
		}
	}
}

// wantHTTP makes a GET on a new connection, and returns the body.
func wantHTTP(t *testing.T, status int, addr, path, token string) string {
	t.Helper()
	conn := connect(t, addr)
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n", path, token)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatalf("GET %s: %v", path, err)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != status {
		t.Errorf("GET %s gave %d %s, want %d", path, reply.StatusCode, body, status)
	}
	return string(body)
}

func redisLine(conn net.Conn, command string) string {
	_, _ = io.WriteString(conn, command+"\r\n")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func TestPortsAnswerWhileTheNodeWaitsForItsCluster(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "secret")
	u = u.with("KV_SECRET_FILE=secret", "KV_NESTS=2")
	token := strings.TrimSpace(u.ok("token"))
	addrs := freeAddrs(t, 4)
	web, redis, join := addrs[2], addrs[3], addrs[0]+","+addrs[1]
	first := u.start("serve", "--dir", "a", "--listen", addrs[0], "--join", join, "--http", web, "--redis", redis)

	wantHTTP(t, 200, web, "/healthz", "")
	wantHTTP(t, 503, web, "/readyz", "")
	wantHTTP(t, 401, web, "/metrics", "")
	wantHTTP(t, 503, web, "/v1/kv/k?timeout=10ms", token)
	// The node cannot know yet whether the token was revoked, so it tells no more than /readyz.
	if metrics := wantHTTP(t, 200, web, "/metrics", token); !strings.HasSuffix(metrics, "\npogokv_status_up 0\n") || strings.Count(metrics, "# TYPE") != 1 {
		t.Errorf("the metrics are\n%s", metrics)
	}
	if line := redisLine(connect(t, redis), "PING"); !strings.HasPrefix(line, "-LOADING") {
		t.Errorf("Redis gives %q", line)
	}

	u.start("serve", "--dir", "b", "--listen", addrs[1], "--join", join)
	first.awaits("ready ")
	wantHTTP(t, 404, web, "/v1/kv/k", token)
	if line := redisLine(connect(t, redis), "AUTH "+token); line != "+OK\r\n" {
		t.Errorf("Redis gives %q", line)
	}
}

func TestIdleClientsLeaveFilesForStorageAndPeers(t *testing.T) {
	for _, port := range []string{"redis", "http", "addr", "thin clients"} {
		t.Run(port, func(t *testing.T) {
			u := newUser(t)
			node := u.prepare("sh", "-c", `ulimit -n 128 && exec kv serve --listen 127.0.0.1:0 --nests 1 --redis 127.0.0.1:0 --http 127.0.0.1:0`).start()
			writer, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: []string{node.field("addr")}})
			if err != nil {
				t.Fatal(err)
			}
			defer writer.Close()
			for range 150 {
				if port != "thin clients" {
					connect(t, node.field(port))
				} else if idle, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: []string{node.field("addr")}}); err == nil {
					defer idle.Close()
				} else if strings.Contains(err.Error(), "open files") {
					break
				} else {
					t.Fatal(err)
				}
			}
			wantHTTP(t, 200, node.field("http"), "/healthz", "")
			for i := range 4 { // Enough to need new log segments.
				if _, err := writer.Put(t.Context(), fmt.Sprint(i), make([]byte, 200<<10)); err != nil {
					t.Fatal(err, node)
				}
			}
			u.serve("--dir", "peer", "--join", node.field("addr")).kill()
			if log := node.stderr.String(); strings.Contains(log, "too many open files") {
				t.Errorf("the node ran out of files:\n%s", log)
			}
		})
	}
}

// newCertificate returns a self-signed certificate and its key, in PEM.
func newCertificate(t *testing.T, serial int64) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestARenewedCertificateIsServedUnasked(t *testing.T) {
	u := newUser(t)
	cert, key := newCertificate(t, 1)
	node := u.serve("--redis", "127.0.0.1:0", "--http", "127.0.0.1:0", "--tls-cert", u.write("cert", cert), "--tls-key", u.write("key", key))
	wantSerial := func(want int64) {
		t.Helper()
		for _, port := range []string{"redis", "http"} {
			conn := tls.Client(connect(t, node.field(port)), &tls.Config{InsecureSkipVerify: true})
			if err := conn.Handshake(); err != nil {
				t.Fatal(err, node)
			}
			if got := conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64(); got != want {
				t.Errorf("the %s port serves certificate %d, want %d", port, got, want)
			}
		}
	}
	wantSerial(1)
	cert, key = newCertificate(t, 2)
	u.write("cert", cert)
	wantSerial(1) // The key does not match yet.
	u.write("key", key)
	wantSerial(2)
}

func TestSIGHUPDoesNotStopANode(t *testing.T) {
	u := newUser(t)
	node := u.serve()
	if err := node.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	u.ok("put", "k", "v", "--addr", node.field("addr"))
	u.prints("v", "get", "k", "--addr", node.field("addr"))
	node.stop()
}

func TestANodeWithNoSecretSaysSoOnce(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "secret")
	for want, flags := range [][]string{{"--secret-file", "secret"}, {"--http", "127.0.0.1:0"}} {
		node := u.serve(flags...)
		node.stop()
		if got := strings.Count(node.stderr.String(), "every user of this machine"); got != want {
			t.Errorf("it warns %d times, want %d: %v", got, want, node)
		}
	}
}
