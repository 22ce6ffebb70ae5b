package cli_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// deployed returns the arguments of a command line from the operator's page. It replaces
// what the real system would fill in, and the real machines' addresses and paths, in pairs
// of old and new. Every address must then be on loopback.
func deployed(t *testing.T, line string, replacements ...string) []string {
	t.Helper()
	for i := 0; i < len(replacements); i += 2 {
		if !strings.Contains(line, replacements[i]) {
			t.Fatalf("%q is not in %s", replacements[i], line)
		}
	}
	line = strings.NewReplacer(replacements...).Replace(line)
	for _, addr := range regexp.MustCompile(`[^\s=,]*:\d+`).FindAllString(line, -1) {
		if !strings.HasPrefix(addr, "127.0.0.1:") {
			t.Fatalf("%s is not on loopback", addr)
		}
	}
	return strings.Fields(line)
}

func (u user) wantMembers(addr string, names ...string) {
	u.t.Helper()
	var up []string
	for _, n := range decode[kv.Status](u, "status", "--addr", addr, "--secret-file", "secret").Nodes {
		if n.State == kv.NodeUp {
			up = append(up, n.Name)
		}
	}
	if fmt.Sprint(up) != fmt.Sprint(names) {
		u.t.Errorf("%v are up, want %v", up, names)
	}
}

func TestTheSystemdUnitIsSound(t *testing.T) {
	u := newUser(t)
	needs(t, "systemd-analyze")
	unit := strings.Replace(blocks(t, "../docs/operations.md", "ini")[0], "/usr/local/bin/kv", binary, 1)
	verify := u.prepare("systemd-analyze", "verify", "--recursive-errors=no", filepath.Join(u.home, u.write("pogokv.service", unit))).start().exits(0)
	if verify.stdout.String()+verify.stderr.String() != "" {
		t.Errorf("systemd-analyze has remarks: %v", verify)
	}
}

func TestTheSystemdUnitFoundsAClusterAndReportsReadiness(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "secret")
	unit := strings.ReplaceAll(blocks(t, "../docs/operations.md", "ini")[0], "\\\n", " ")
	line := regexp.MustCompile(`ExecStart=/usr/local/bin/kv (.*)`).FindStringSubmatch(unit)[1]
	socket := "@" + u.home // An abstract one, in the place of systemd's.
	manager, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()

	addrs, names := freeAddrs(t, 6), []string{"db1", "db2", "db3"}
	for i, name := range names {
		u.with("NOTIFY_SOCKET=" + socket).start(deployed(t, line,
			"0.0.0.0:7400", addrs[i], "%H:7400", addrs[i], "127.0.0.1:7480", addrs[3+i],
			"db1:7400", addrs[0], "db2:7400", addrs[1], "db3:7400", addrs[2], "%H", name, "%S", name, "%d", ".")...)
	}
	_ = manager.SetDeadline(time.Now().Add(deadline))
	for range names {
		message := make([]byte, 64)
		if n, _, err := manager.ReadFrom(message); err != nil || string(message[:n]) != "READY=1" {
			t.Fatalf("systemd is told %q, %v", message, err)
		}
	}
	u.wantMembers(addrs[0], names...)
	wantHTTP(t, 200, addrs[3], "/readyz", "")
}

func TestTheStatefulSetFoundsAClusterAndPassesItsProbes(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "secret")
	cert, key := newCertificate(t, 1)
	manifest := blocks(t, "../docs/operations.md", "yaml")[0]
	line := strings.ReplaceAll(regexp.MustCompile(`args:\n((?: +- .*\n)+)`).FindStringSubmatch(manifest)[1], " - ", " ")
	addrs, names := freeAddrs(t, 6), []string{"pogokv-0", "pogokv-1", "pogokv-2"}
	start := func(i int) *process {
		return u.start(deployed(t, line,
			"0.0.0.0:7400", addrs[i], "$(POD).pogokv-members.$(NAMESPACE).svc:7400", addrs[i], "0.0.0.0:7480", addrs[3+i],
			"pogokv-0.pogokv-members:7400", addrs[0], "pogokv-1.pogokv-members:7400", addrs[1], "pogokv-2.pogokv-members:7400", addrs[2],
			"$(POD)", names[i], "/data", names[i], "/secret/cluster.secret", "secret",
			"/tls/tls.crt", u.write(names[i]+".crt", cert), "/tls/tls.key", u.write(names[i]+".key", key))...)
	}
	// Like the kubelet, this client sends no token and does not verify the certificate.
	kubelet := &http.Client{Timeout: deadline, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	probe := func(name string, want int) {
		t.Helper()
		connect(t, addrs[3]).Close()
		path := regexp.MustCompile(name + `:\s+httpGet: \{path: (\S+), port: https, scheme: HTTPS\}`).FindStringSubmatch(manifest)[1]
		reply, err := kubelet.Get("https://" + addrs[3] + path)
		if err != nil {
			t.Fatal(err)
		}
		if reply.Body.Close(); reply.StatusCode != want {
			t.Errorf("the %s gets %d, want %d", name, reply.StatusCode, want)
		}
	}

	first := start(0)
	probe("livenessProbe", 200)
	probe("readinessProbe", 503)
	for _, pod := range []*process{start(1), start(2), first} {
		pod.awaits("ready ")
	}
	probe("readinessProbe", 200)
	first.stop()
	start(0).awaits("ready ")
	u.wantMembers(addrs[0], names...)
}
