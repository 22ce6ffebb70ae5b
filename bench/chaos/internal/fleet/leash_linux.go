package fleet

import (
	"os/exec"
	"syscall"
)

// A leash starts processes that die with this one, and that its terminal's
// Ctrl-C does not reach. Linux does both when asked.
type leash struct{}

func newLeash() (*leash, error) { return &leash{}, nil }

func (*leash) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

func (*leash) close() {}
