//go:build !linux

package child

import (
	"os/exec"
	"syscall"
)

// tie returns a function that signals cmd. Windows can only kill it.
func tie(cmd *exec.Cmd) (send func(syscall.Signal)) {
	return func(sig syscall.Signal) {
		if cmd.Process.Signal(sig) != nil {
			_ = cmd.Process.Kill() // An error means that it has ended.
		}
	}
}
