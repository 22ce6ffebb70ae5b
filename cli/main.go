// Package cli is the kv command. It uses package kv as any program would, and
// may also import kv's front ends, bench and its own internal packages.
//
// Each command is a [command] value, listed in [commands].
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/argv"
	"github.com/pogokv/pogokv/cli/internal/screen"
)

// The headings under which help lists the commands.
const (
	groupData    = "Data"
	groupCluster = "Nodes and clusters"
	groupUpkeep  = "Upkeep"
	groupOther   = "Other"
)

// commands lists every command, in the order of help.
func commands() []command {
	return []command{
		putCommand(), getCommand(), delCommand(), addCommand(), scanCommand(),
		watchCommand(), feedCommand(), txnCommand(), lockCommand(), importCommand(), exportCommand(),
		serveCommand(), statusCommand(), whereCommand(), floorCommand(), surviveCommand(), nodeCommand(),
		secretCommand(), tokenCommand(), rotateCommand(),
		backupCommand(), restoreCommand(), checkCommand(), compactCommand(), recoverCommand(),
		demoCommand(), benchCommand(), versionCommand(), completionCommand(),
	}
}

// Main runs the command line args, which lack the program's name, and returns
// the exit code. It takes over the process's standard streams and signals.
func Main(args []string) int {
	ctx, stop := signalContext()
	defer stop()
	c := &call{
		ctx:    ctx,
		in:     interruptible{ctx, os.Stdin},
		out:    bufio.NewWriterSize(interruptible{ctx, os.Stdout}, 64<<10),
		stderr: os.Stderr,
	}
	err := c.finishOutput(c.dispatch(args))
	// The directory is released last: the next command of a pipeline may be using it through us.
	if closed := c.release(); err == nil {
		err = closed
	}
	if err == nil {
		return exitDone
	}
	if code, ok := errors.AsType[commandFailed](err); ok {
		return int(code)
	}
	code, advice := classify(err)
	if c.jsonLog != nil {
		c.jsonLog.Error(err.Error(), "advice", advice, "exit_code", code)
		return code
	}
	c.note(err.Error())
	if advice != "" {
		fmt.Fprintln(c.stderr, screen.Clean(advice))
	}
	return code
}

// signalContext ends at the first signal that asks the process to stop. A second
// one kills it.
func signalContext() (context.Context, context.CancelFunc) {
	// Being killed by SIGPIPE would cut off the commands that share our directory.
	signal.Ignore(syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (c *call) dispatch(args []string) error {
	root := &urfave.Command{}
	for _, cmd := range commands() {
		root.Subcommands = append(root.Subcommands, cmd.build(c, "kv"))
	}
	if len(args) > 0 && args[0] == completeWord {
		return c.complete(root, args[1:])
	}
	if len(args) > 0 && args[0] == "--version" {
		args = append([]string{"version"}, args[1:]...)
	}
	ordered, err := argv.Rewrite(root, args)
	if err != nil {
		return usageWithHelp(strings.Join(append([]string{"kv"}, argv.Path(root, args)...), " "), err)
	}
	if len(ordered) == 1 {
		return c.printOverview()
	}
	app := &urfave.App{
		Name: "kv", Commands: root.Subcommands, HideHelpCommand: true, DisableSliceFlagSeparator: true,
		Writer: c.out, ErrWriter: c.stderr,
		ExitErrHandler: func(*urfave.Context, error) {},
	}
	return app.RunContext(c.ctx, append([]string{"kv"}, ordered...))
}
