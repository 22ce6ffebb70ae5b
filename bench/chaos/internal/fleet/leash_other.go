//go:build unix && !linux

package fleet

import (
	"io"
	"os/exec"
	"syscall"
)

// A leash starts processes that die with this one, and that its terminal's
// Ctrl-C does not reach. They join the new process group of a shell, which kills
// that group when its input, a pipe from us, closes.
type leash struct {
	shell *exec.Cmd
	pipe  io.Closer
}

func newLeash() (*leash, error) {
	shell := exec.Command("/bin/sh", "-c", "trap '' HUP; read line; kill -9 -$$")
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &leash{shell, pipe}, shell.Start()
}

func (l *leash) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: l.shell.Process.Pid}
	return cmd.Start()
}

func (l *leash) close() {
	l.pipe.Close()
	_ = l.shell.Wait() // It kills itself too.
}
