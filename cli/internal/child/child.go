// Package child runs another program on this process's standard streams, and ends it on
// demand.
package child

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// Stops say when a program is to end before it is done.
type Stops struct {
	// Ask has the program asked to end, for as long as that takes.
	Ask <-chan struct{}
	// Force has it asked, and killed after Grace.
	Force <-chan struct{}
	Grace time.Duration
}

// Run runs cmd, and returns its exit code, which for a signal is 128 and the signal's number.
func Run(cmd *exec.Cmd, stops Stops) (code int, err error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// A signal that is ignored would stay so in the program. One that is caught does not.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The program is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	send := tie(cmd)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var kill <-chan time.Time
	for {
		select {
		case <-stops.Ask:
			stops.Ask = nil
			send(syscall.SIGTERM)
		case <-stops.Force:
			stops.Force, kill = nil, time.After(stops.Grace)
			send(syscall.SIGTERM)
		case <-kill:
			send(syscall.SIGKILL)
		case err := <-ended:
			if kill != nil {
				send(syscall.SIGKILL) // For the processes that it has started.
			}
			if cmd.ProcessState == nil {
				return 0, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}
