//go:build unix

package cli_test

import (
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

// firstPort and portsTried let no two tests of this process pick the same port.
var (
	firstPort  = 10000 + rand.IntN(20000)
	portsTried atomic.Int32
)

// unusedPort finds a port below those that the system hands out, so that no other
// test is given it before a node listens there.
func unusedPort(t *testing.T) int {
	for range 1000 {
		port := firstPort + int(portsTried.Add(1))
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// blocks returns the code blocks in one language of a Markdown page.
func blocks(t *testing.T, path, language string) (found []string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		found = append(found, string(block[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", path, language)
	}
	return found
}

// follow runs a page's commands, with free ports in place of 7400 to 7409. Each
// must succeed. It returns their output.
func (u user) follow(script string) string {
	u.t.Helper()
	needs(u.t, "bash")
	ports := map[string]string{}
	session := regexp.MustCompile(`\b740\d\b`).ReplaceAllStringFunc(script, func(port string) string {
		if ports[port] == "" {
			ports[port] = strconv.Itoa(unusedPort(u.t))
		}
		return ports[port]
	})

	// The shell and its nodes are a process group, which ends with the shell.
	shell := u.prepare("bash", "-eu", "-o", "pipefail", "-x", "-c", `trap 'kill -9 $(jobs -p) 2>&- || :' EXIT`+"\n"+session)
	shell.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.start()
	u.t.Cleanup(func() {
		select {
		case <-shell.done:
		default:
			_ = syscall.Kill(-shell.cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	return shell.exits(0).stdout.String()
}
