package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/child"
	"github.com/pogokv/pogokv/kv"
)

func lockCommand() command {
	return command{
		name: "lock", group: groupData, args: "KEY COMMAND...",
		summary: "run a command while holding a lock",
		about: "Waits its turn for the lock at KEY, runs the command with the lock's fencing token in\n" +
			"KV_LOCK_TOKEN, releases the lock, and exits with the command's code. If the lock is lost,\n" +
			"the command is ended and the exit code is 3. Put -- before a command that has flags.",
		examples: []string{"kv lock jobs/backup -- tar -czf site.tgz site", "kv lock --try jobs/report -- date"},
		flags: append(targetFlags(),
			&urfave.DurationFlag{Name: "ttl", Value: kv.DefaultLockTTL, Usage: "free the lock `DURATION` after its holder has died"},
			&urfave.StringFlag{Name: "value", Usage: "store `TEXT` at the key", DefaultText: "host and process id"},
			boolFlag("try", "exit with 3 if the lock is taken, rather than wait"),
			boolFlag("json", "print the lock as JSON before the command starts"),
			limitFlag("stop waiting for the lock after `DURATION`")),
		run: (*call).lock,
	}
}

func (c *call) lock() error {
	cmd := exec.Command(c.args[1], c.args[2:]...)
	if _, err := exec.LookPath(c.args[1]); err != nil {
		return badInput(err)
	}
	waiting, cancel := c.timed()
	defer cancel()
	if err := c.connect(waiting, create); err != nil {
		return err
	}
	return c.database.Stay(waiting, func(db *kv.DB) error {
		take, value := db.Lock, c.lockValue()
		if c.flags.Bool("try") {
			take = db.TryLock
		}
		lock, err := take(waiting, c.args[0], kv.LockTTL(c.flags.Duration("ttl")), kv.LockValue(value))
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, kv.ErrUnknownOutcome) {
			return &exitError{err, exitNotApplied, `The command was not run. "kv get" of the key names the holder.`}
		} else if err != nil {
			return err
		}
		ran := c.runHolding(lock, value, cmd)
		// An interrupt must not leave the lock to its TTL.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), min(c.flags.Duration("ttl"), defaultTimeout))
		defer cancel()
		if err := lock.Unlock(ctx); errors.Is(err, kv.ErrLockLost) {
			return &exitError{err, exitCondition, "The command may not have finished, or not have run alone."}
		} else if err != nil {
			c.note(fmt.Sprintf("the lock stays until its TTL is over: %v", err))
		}
		return ran
	})
}

func (c *call) lockValue() []byte {
	if c.flags.IsSet("value") {
		return []byte(c.flags.String("value"))
	}
	host, _ := os.Hostname() // The process id is still of use.
	return fmt.Appendf(nil, "%s:%d", host, os.Getpid())
}

// runHolding runs cmd until it is done, or lock is lost.
func (c *call) runHolding(lock *kv.Lock, value []byte, cmd *exec.Cmd) error {
	if c.wantsJSON() {
		if err := errors.Join(c.printCell(kv.Cell{Key: c.args[0], Value: value, Version: lock.Token()}), c.out.Flush()); err != nil {
			return err
		}
	}
	cmd.Env = append(os.Environ(), fmt.Sprint("KV_LOCK_TOKEN=", lock.Token()))
	// The lock's context ends about a tenth of the TTL before anyone else can have the lock.
	code, err := child.Run(cmd, child.Stops{Ask: c.ctx.Done(), Force: lock.Context().Done(), Grace: c.flags.Duration("ttl") / 50})
	if err == nil && code != 0 {
		return commandFailed(code)
	}
	return err
}

// commandFailed is the exit code of a program that kv has run. The program has said why.
type commandFailed int

func (code commandFailed) Error() string { return fmt.Sprint("the command exited with ", int(code)) }
