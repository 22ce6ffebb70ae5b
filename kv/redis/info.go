package redis

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/glob"
)

const (
	serverName = "pogokv"
	// redisVersion is the release whose commands we follow. Clients choose the
	// options that they send by it.
	redisVersion = "7.0.0"
)

func asksForKeyspace(args [][]byte) bool {
	return slices.ContainsFunc(args[1:], func(section []byte) bool { return word(section) == "keyspace" })
}

// checkInfo gives INFO keyspace the restrictions of DBSIZE.
func (c *conn) checkInfo(args [][]byte) error {
	switch {
	case !asksForKeyspace(args):
		return nil
	case c.selected() == noDatabase:
		return errNoDatabase
	case c.multi != nil:
		return errNotInMulti
	}
	return nil
}

// info counts keys only if the Keyspace section is asked for by name. The other
// sections need no other node, so a client's ready check passes at any time.
func (c *conn) info(args [][]byte) error {
	asked := map[string]bool{}
	for _, name := range args[1:] {
		asked[word(name)] = true
	}
	all := len(asked) == 0 || asked["all"] || asked["default"] || asked["everything"]
	var sections []string
	for _, s := range []struct{ title, fields string }{
		{"Server", fmt.Sprintf("redis_version:%s server_name:%s redis_mode:standalone uptime_in_seconds:%d",
			redisVersion, serverName, time.Since(c.started)/time.Second)},
		{"Clients", fmt.Sprintf("connected_clients:%d maxclients:%d blocked_clients:0", c.clients(), c.limits.clients)},
		{"Memory", "maxmemory:0 maxmemory_policy:noeviction"},
		{"Persistence", "loading:0 aof_enabled:1"},
		{"Replication", "role:master connected_slaves:0"},
		{"Cluster", "cluster_enabled:0"},
	} {
		if all || asked[strings.ToLower(s.title)] {
			sections = append(sections, "# "+s.title+"\r\n"+strings.ReplaceAll(s.fields, " ", "\r\n")+"\r\n")
		}
	}
	if asksForKeyspace(args) {
		keyspace, err := c.keyspaceInfo()
		if err != nil {
			return err
		}
		sections = append(sections, keyspace)
	}
	c.out.Verbatim(strings.Join(sections, "\r\n"))
	return nil
}

func (c *conn) time([][]byte) error {
	now := time.Now()
	c.out.Array(2)
	c.texts(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	return nil
}

// configGet answers with the settings under which Redis behaves most like PogoKV.
func (c *conn) configGet(args [][]byte) error {
	var found []string
	for _, s := range []struct{ name, value string }{
		{"appendfsync", "always"}, {"appendonly", "yes"}, {"databases", strconv.Itoa(databases)},
		{"maxclients", strconv.Itoa(c.limits.clients)}, {"maxmemory", "0"}, {"maxmemory-policy", "noeviction"},
		{"proto-max-bulk-len", strconv.Itoa(kv.MaxValueBytes)}, {"save", ""}, {"timeout", "0"},
	} {
		if slices.ContainsFunc(args[2:], func(pattern []byte) bool { return glob.Match(word(pattern), s.name) }) {
			found = append(found, s.name, s.value)
		}
	}
	c.out.Map(len(found) / 2)
	c.texts(found...)
	return nil
}

func (c *conn) commandCount([][]byte) error {
	c.out.Int(int64(len(c.commands)))
	return nil
}

func (c *conn) commandList(args [][]byte) error {
	if len(args) > 2 {
		return errSyntax
	}
	c.out.Array(len(c.commands))
	c.texts(slices.Sorted(maps.Keys(c.commands))...)
	return nil
}

// commandInfo describes the commands that args names, or else all.
func (c *conn) commandInfo(args [][]byte) error {
	var names []string
	for _, name := range args[min(2, len(args)):] {
		names = append(names, word(name))
	}
	if names == nil {
		names = slices.Sorted(maps.Keys(c.commands))
	}
	c.out.Array(len(names))
	for _, name := range names {
		c.describe(c.commands[name])
	}
	return nil
}

func (c *conn) describe(cmd *command) {
	if cmd == nil {
		c.out.Null()
		return
	}
	c.out.Array(10)
	c.out.Text(cmd.name)
	c.out.Int(int64(cmd.arity))
	switch {
	case cmd.is(writes):
		c.out.Array(1)
		c.out.Status("write")
	case cmd.apply != nil:
		c.out.Array(1)
		c.out.Status("readonly")
	default:
		c.out.Array(0)
	}
	for _, n := range []int{min(cmd.keys.step, 1), cmd.keys.last, cmd.keys.step} {
		c.out.Int(int64(n))
	}
	for range 4 { // Categories, tips, key specifications and subcommands.
		c.out.Array(0)
	}
}
