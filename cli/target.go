package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/share"
	"github.com/pogokv/pogokv/kv"
)

// defaultTimeout outlasts a failover several times.
const defaultTimeout = 10 * time.Second

// clientFlags returns own, and the flags of a command that makes short calls.
func clientFlags(own ...urfave.Flag) []urfave.Flag {
	return callFlags(defaultTimeout, own...)
}

func callFlags(timeout time.Duration, own ...urfave.Flag) []urfave.Flag {
	return append(append(own, targetFlags()...), jsonFlag(),
		&urfave.DurationFlag{Name: "timeout", Value: timeout, Usage: "give up on a call after `DURATION`"})
}

// longWorkFlags is clientFlags for work whose length depends on the data.
func longWorkFlags(own ...urfave.Flag) []urfave.Flag {
	return append(append(own, targetFlags()...), jsonFlag(), limitFlag("give up after `DURATION`"))
}

func limitFlag(usage string) urfave.Flag {
	return &urfave.DurationFlag{Name: "timeout", Usage: usage, DefaultText: "never"}
}

// targetFlags say which database to use, and with what rights. Their variables
// are read by hand, because a flag overrides other flags' variables too: --dir
// overrides KV_ADDR.
func targetFlags() []urfave.Flag {
	return []urfave.Flag{
		listFlag("addr", "use the cluster at `HOST:PORT,...` [$KV_ADDR]"),
		dirFlag(),
		&urfave.StringFlag{Name: "token-file", Usage: "read a token from `FILE` [$KV_TOKEN_FILE, or itself in $KV_TOKEN]"},
		secretFlag(),
	}
}

func dirFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "dir", Usage: "use the database in `DIR` [$KV_DIR]"}
}

// A target is a cluster or a directory.
type target struct {
	addrs     []string
	dir       string
	isDefault bool // dir is the default directory, so it cannot have been mistyped.
}

func (c *call) target() (target, error) {
	byAddr, byDir := c.flags.IsSet("addr"), c.flags.IsSet("dir")
	if byAddr && byDir {
		return target{}, usage("--addr and --dir are both given; a command works on one or the other")
	}
	list := c.list("addr")
	if !byAddr && !byDir {
		list = os.Getenv("KV_ADDR")
		byAddr = list != ""
	}
	if !byAddr {
		return c.directory()
	}
	addrs, err := splitAddrs(list)
	if err == nil && len(addrs) == 0 {
		err = usage("the list of addresses is empty")
	}
	return target{addrs: addrs}, err
}

// directory returns the directory to use, whatever KV_ADDR says.
func (c *call) directory() (target, error) {
	if c.flags.IsSet("dir") && c.flags.String("dir") == "" {
		return target{}, usage("--dir is empty")
	}
	dir := os.Getenv("KV_DIR")
	if c.flags.IsSet("dir") {
		dir = c.flags.String("dir")
	}
	if dir != "" {
		if info, err := os.Stat(dir); err == nil && !info.IsDir() {
			return target{}, usage(dir + " is a file; a database is a directory")
		}
		return target{dir: dir}, nil
	}
	data, err := userDataDir()
	if err != nil {
		return target{}, usage(fmt.Sprintf("there is no default directory (%v); give --dir", err))
	}
	return target{dir: filepath.Join(data, "pogokv"), isDefault: true}, nil
}

func userDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam.
	case "darwin":
		return os.UserConfigDir() // Application Support.
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

func splitAddrs(list string) ([]string, error) {
	addrs := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, addr := range addrs {
		if err := checkAddr(addr); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

func checkAddr(addr string) error {
	if _, port, err := net.SplitHostPort(addr); err != nil || port == "" || strings.Contains(addr, "/") {
		return usage(fmt.Sprintf("%.80q is not an address; write it like 127.0.0.1:7400", addr))
	}
	return nil
}

// A database is a target that has been reached. See [share.Dir] for the methods.
type database interface {
	Use(ctx context.Context, fn func(*kv.DB) error) error
	Follow(ctx context.Context, fn func(context.Context, *kv.DB) error) error
	Stay(ctx context.Context, fn func(*kv.DB) error) error
	Close() error
}

// A remote is a database that is reached at --addr.
type remote struct{ *kv.DB }

func (r remote) Use(_ context.Context, fn func(*kv.DB) error) error { return fn(r.DB) }

func (r remote) Stay(_ context.Context, fn func(*kv.DB) error) error { return fn(r.DB) }

func (r remote) Follow(ctx context.Context, fn func(context.Context, *kv.DB) error) error {
	return fn(ctx, r.DB)
}

// A missingPolicy is what a command does about a directory with no database.
type missingPolicy int

const (
	refuse missingPolicy = iota
	create
	readAsEmpty // Make no call, and succeed. A directory that looks mistyped is refused.
)

// use runs fn with the database, under --timeout. fn should wait for nothing
// else, such as output: the directory's owner cannot end meanwhile.
func (c *call) use(ifMissing missingPolicy, fn func(context.Context, *kv.DB) error) error {
	ctx, cancel := c.timed()
	defer cancel()
	return c.useWithin(ctx, ifMissing, fn)
}

// useWithin is use with a context in place of the command's timeout.
func (c *call) useWithin(ctx context.Context, ifMissing missingPolicy, fn func(context.Context, *kv.DB) error) error {
	if err := c.connect(ctx, ifMissing); err != nil || c.database == nil {
		return err
	}
	return c.database.Use(ctx, func(db *kv.DB) error { return fn(ctx, db) })
}

// connect sets c.database. It leaves it nil if there is no database and that may be read as empty.
func (c *call) connect(ctx context.Context, ifMissing missingPolicy) error {
	if c.database != nil {
		return nil
	}
	t, err := c.target()
	if err != nil {
		return err
	}
	if t.addrs != nil {
		db, err := c.dial(ctx, kv.DialConfig{Addrs: t.addrs})
		if err == nil {
			c.database = remote{db}
		}
		return err
	}
	if ifMissing != create {
		switch contents, err := share.Inspect(t.dir); {
		case err != nil:
			return err
		case contents == share.Database:
		case ifMissing == readAsEmpty && (contents == share.Nothing || t.isDefault):
			c.note("there is no database in " + t.dir + " yet")
			return nil
		default:
			return noDatabase(t.dir)
		}
	}
	secret, err := c.secret()
	if err == nil {
		c.database = share.New(kv.Config{Dir: t.dir, Secret: secret}, c.connectTimeout())
	}
	return err
}

func noDatabase(dir string) error {
	return &exitError{errors.New("there is no database in " + dir), exitUsage,
		"Check --dir and KV_DIR. \"kv put\", \"kv import\" and \"kv serve\" make a new one."}
}

// connectTimeout is how long reaching a database may take.
func (c *call) connectTimeout() time.Duration {
	return cmp.Or(c.flags.Duration("timeout"), defaultTimeout)
}

func (c *call) dial(ctx context.Context, config kv.DialConfig) (_ *kv.DB, err error) {
	if config.Secret, config.Token, err = c.credentials(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.connectTimeout())
	defer cancel()
	return kv.Dial(ctx, config)
}

// release lets go of the database, if one was reached.
func (c *call) release() error {
	db := c.database
	if c.database = nil; db == nil {
		return nil
	}
	return db.Close()
}

// stoppedDirectory returns the target of a command that cannot work on a cluster.
func (c *call) stoppedDirectory() (string, error) {
	t, err := c.target()
	if err == nil && t.addrs != nil {
		err = usage("this command works on a directory, not on the cluster at KV_ADDR; give --dir")
	}
	return t.dir, err
}
