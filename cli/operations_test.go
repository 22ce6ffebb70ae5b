//go:build unix

package cli_test

import (
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// unusedPort finds a port below those that the system hands out, so that no other
// test is given it before a node listens there.
func unusedPort(t *testing.T, from int) int {
	for port := from; port < 32768; port++ {
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

func TestTheOperatorsPageRunsAsWritten(t *testing.T) {
	u := newUser(t)
	needs(t, "bash")
	page, err := os.ReadFile("../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	ports, last := map[string]string{}, 20000+rand.IntN(10000)
	session := regexp.MustCompile(`\b740\d\b`).ReplaceAllStringFunc(script.String(), func(port string) string {
		if ports[port] == "" {
			last = unusedPort(t, last+1)
			ports[port] = strconv.Itoa(last)
		}
		return ports[port]
	})

	// The shell and its nodes are a process group, which ends with the shell.
	shell := u.prepare("bash", "-eu", "-o", "pipefail", "-x", "-c", `trap 'kill -9 $(jobs -p) 2>&- || :' EXIT`+"\n"+session)
	shell.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.start()
	t.Cleanup(func() {
		select {
		case <-shell.done:
		default:
			_ = syscall.Kill(-shell.cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	out := shell.exits(0).stdout.String()
	for _, want := range []string{"No problems.", "no quorum", "may have lost recent writes"} {
		if !strings.Contains(out, want) {
			t.Errorf("the session never printed %q:\n%s", want, out)
		}
	}
	for _, name := range []string{"cluster.secret", "app.token", "monday.kvb", "a", "copy"} {
		u.wantPrivate(name)
	}
}
