package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal starts p with a terminal for its output, which p.stdout records.
// The function waits for all of it.
func onTerminal(p *process) (wait func() string) {
	p.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		p.t.Skipf("there are no terminals: %v", err)
	}
	p.t.Cleanup(func() { master.Close() })
	_ = unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)
	n, _ := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		p.t.Fatal(err)
	}
	defer terminal.Close()
	p.cmd.Stdout, p.cmd.Stderr = terminal, terminal
	p.start()
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(&p.stdout, master)
		close(copied)
	}()
	return func() string {
		<-copied
		return p.stdout.String()
	}
}

func TestATerminalGetsANewlineAndNoRawKey(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k\x1b", "v")
	if got := onTerminal(u.prepare(binary, "get", "k\x1b"))(); got != "v\r\n" {
		t.Errorf("get shows %q", got)
	}
	if got := onTerminal(u.prepare(binary, "scan", "--null"))(); got != `"k\x1b"`+"\r\n" {
		t.Errorf("scan shows %q", got)
	}
}

func TestAWaitingImportShowsProgressAndCanBeInterrupted(t *testing.T) {
	u := newUser(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	defer r.Close()
	p := u.prepare(binary, "import", "-")
	p.cmd.Stdin = r
	wait := onTerminal(p)
	_, _ = io.WriteString(w, "key,value\n"+strings.Repeat("k,v\n", 5000))
	_ = p.awaits("imported 4096 records").cmd.Process.Signal(os.Interrupt)
	if p.exits(5); !strings.Contains(wait(), "4096 records applied") {
		t.Errorf("the terminal shows %q", wait())
	}
	u.prints("v", "get", "k")
}
