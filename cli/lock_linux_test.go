package cli_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestLockRunsItsCommandWithTheTokenAndPassesOnItsExitCode(t *testing.T) {
	u := newUser(t)
	p := u.piping("input\n").start("lock", "job", "--value", "me", "--", "sh", "-c", `cat; kv get job --json; echo "$KV_LOCK_TOKEN"; exit 42`).exits(42)
	lines := strings.Split(p.stdout.String(), "\n")
	if len(lines) != 4 || lines[0] != "input" || !strings.Contains(lines[1], `"value":"me","version":`+lines[2]+",") || p.stderr.String() != "" {
		t.Errorf("%v", p)
	}
	u.fails(1, "not found", "get", "job")
	u.fails(2, "no-such-program", "lock", "job", "no-such-program")
	u.fails(2, "TTL", "lock", "job", "--ttl", "1ms", "true")
	u.start("lock", "job", "--", "sh", "-c", "kill -PIPE $$").exits(128 + int(syscall.SIGPIPE))
}

// Each command that ends hands the directory to another, while that one holds the lock or waits for it.
func TestCommandsThatShareADirectoryTakeALockOneAtATime(t *testing.T) {
	u := newUser(t)
	u.write("count", "0")
	var all []*process
	for range 5 {
		all = append(all, u.start("lock", "job", "--", "sh", "-c", `n=$(cat count); sleep 0.1; echo $((n+1)) >count`))
	}
	for _, p := range all {
		p.exits(0)
	}
	if got := u.read("count"); got != "5\n" {
		t.Errorf("five commands counted to %q", got)
	}
}

func TestLockOutlivesTheOwnerOfItsDirectoryAndIsReleasedAtAnInterrupt(t *testing.T) {
	u := newUser(t)
	owner := u.start("watch").awaits("synced")
	holder := u.start("lock", "job", "--", "sh", "-c", "echo running; sleep 100").awaits("running")
	owner.stop()
	u.fails(3, "the lock is taken", "lock", "--try", "job", "true")
	u.fails(4, "not run", "lock", "--timeout", "1s", "job", "true")
	_ = holder.cmd.Process.Signal(syscall.SIGTERM)
	holder.exits(128 + int(syscall.SIGTERM))
	u.ok("lock", "--try", "job", "true")
}

func TestCommandAndItsChildrenAreEndedWhenTheLockIsLost(t *testing.T) {
	u := newUser(t)
	// The test's pipes stay open, and the process so seems not to end, for as long as sleep lives.
	script := `trap "" TERM; sleep ` + strconv.Itoa(int(2*deadline.Seconds())) + ` & echo running; wait`
	holder := u.start("lock", "job", "--ttl", "3s", "--", "sh", "-c", script).awaits("running")
	u.ok("del", "job")
	if !strings.Contains(holder.exits(3).stderr.String(), "the lock is lost") {
		t.Errorf("%v", holder)
	}
}
