package child

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/term"
)

// tie has cmd killed if this process dies, and returns a function that signals it. The signal also
// reaches the processes that cmd starts, unless its input is a terminal: that takes a process
// group, and one in the background cannot read the terminal.
func tie(cmd *exec.Cmd) (send func(syscall.Signal)) {
	group := !term.IsTerminal(int(os.Stdin.Fd()))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: group}
	return func(sig syscall.Signal) {
		// An error means that nothing is left to signal.
		if group {
			_ = syscall.Kill(-cmd.Process.Pid, sig)
		} else {
			_ = cmd.Process.Signal(sig)
		}
	}
}
