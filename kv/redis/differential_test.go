package redis

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// realRedis starts a Redis on a socket file, which no other test can take as it
// could a port that was free a moment ago.
func realRedis(t *testing.T) *rawClient {
	path := program(t, "redis-server")
	dir, err := os.MkdirTemp("", "redis") // Short enough for a socket's name.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	file := filepath.Join(dir, "socket")
	server := exec.CommandContext(t.Context(), path, "--port", "0", "--unixsocket", file, "--dir", dir, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var socket net.Conn
	eventually(t, "Redis listens", func() bool {
		socket, err = net.Dial("unix", file)
		return err == nil
	})
	return newRawClient(t, socket)
}

// A generator makes commands, wrong ones among them, whose replies do not depend
// on timing: no two spans of time are within minutes of each other.
type generator struct {
	*rand.Rand
	spans []int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

var generatedKeys = []string{"a", "b", "ab", "c/d", "n", "m", "k*", "\x00\r\n\xff"}

func (g *generator) key() string { return g.pick(generatedKeys...) }

func (g *generator) value() string {
	return g.pick("", "text", "0", "1", "7", "-3", "42", "007", "+1", " 1", "-0", "1.5", "0.1", "-2.25e2", "inf", "\r\n\x00\xfe",
		"9223372036854775807", "-9223372036854775808", "9223372036854775808")
}

func (g *generator) time(option string) string {
	if g.IntN(6) == 0 {
		return g.pick("0", "-1", "-62135596800", "soon", "1.5", "-9223372036854775808", "9223372036854775808")
	}
	span := 1000 * (1 + g.spans[0])
	g.spans = g.spans[1:]
	const year2100 = 4102444800
	switch option {
	case "EX":
		return strconv.Itoa(span)
	case "PX":
		return strconv.Itoa(1000 * span)
	case "EXAT":
		return g.pick(strconv.Itoa(year2100+span), strconv.Itoa(year2100), "1", "9223372036854775807")
	}
	return g.pick(strconv.Itoa(1000*(year2100+span)+g.IntN(1000)), strconv.Itoa(1000*year2100), "1")
}

func (g *generator) options(choices ...string) (args []string) {
	for range g.IntN(2) + g.IntN(2)*g.IntN(3) {
		option := g.pick(choices...)
		args = append(args, option)
		if strings.HasPrefix(option, "EX") || strings.HasPrefix(option, "PX") {
			args = append(args, g.time(option))
		}
	}
	return args
}

func (g *generator) several(each ...func() string) (args []string) {
	for range 1 + g.IntN(3) {
		for _, next := range each {
			args = append(args, next())
		}
	}
	return args
}

func (g *generator) offset() string {
	return g.pick("0", "0", "1", "2", "5", "30", "-1", "-2", "-4", "-100", "x", "9223372036854775", "-9223372036854775807")
}

// script returns a script that runs a command, with others around it.
func (g *generator) script() []string {
	inner := g.command()
	for strings.HasPrefix(inner[0], "EVAL") || inner[0] == "CLIENT" || strings.Contains(inner[0], "TTL") || strings.HasSuffix(inner[0], "TIME") {
		inner = g.command()
	}
	source := g.pick(
		"return redis.call(unpack(ARGV))",
		"return {redis.pcall(unpack(ARGV)), redis.call('get', KEYS[1])}",
		"redis.call('append', KEYS[1], '!')\nreturn redis.call(unpack(ARGV))",
		"redis.call('select', 1) local reply = redis.pcall(unpack(ARGV)) return {type(reply), reply}",
		"redis.setresp(3) return {pcall(redis.call, unpack(ARGV))}",
	)
	return append([]string{g.pick("EVAL", "EVAL", "EVAL", "EVAL_RO"), source, "1", g.key()}, inner...)
}

func (g *generator) command() []string {
	switch g.IntN(22) {
	case 15:
		return []string{"GETRANGE", g.key(), g.offset(), g.offset()}
	case 16:
		return []string{"SETRANGE", g.key(), g.offset(), g.value()}
	case 17:
		return []string{g.pick("RENAME", "RENAMENX"), g.key(), g.key()}
	case 18:
		return append([]string{"COPY", g.key(), g.key()}, strings.Fields(g.pick("", "", "REPLACE", "DB 1", "db 0 replace", "DB 15 REPLACE", "DB 16", "DB x", "DB"))...)
	case 19, 20, 21:
		return g.script()
	case 0, 1, 2:
		return append([]string{"SET", g.key(), g.value()}, g.options("NX", "xx", "GET", "KEEPTTL", "EX", "PX", "EXAT", "PXAT", "PERSIST")...)
	case 3, 4:
		return []string{g.pick("GET", "get", "STRLEN", "TYPE", "GETDEL", "PERSIST", "INCR", "DECR"), g.key()}
	case 5:
		return []string{g.pick("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"), g.key()}
	case 6:
		return []string{g.pick("SETNX", "GETSET", "APPEND"), g.key(), g.value()}
	case 7:
		if runtime.GOARCH != "amd64" { // Redis has other floats there.
			return []string{g.pick("INCRBY", "DECRBY"), g.key(), g.value()}
		}
		return []string{g.pick("INCRBY", "DECRBY", "INCRBYFLOAT"), g.key(), g.value()}
	case 8:
		return append([]string{g.pick("MGET", "DEL", "UNLINK", "EXISTS")}, g.several(g.key)...)
	case 9:
		return append([]string{g.pick("MSET", "MSETNX")}, g.several(g.key, g.value)...)
	case 10, 11:
		i := g.IntN(4)
		name, option := []string{"EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT"}[i], []string{"EX", "PX", "EXAT", "PXAT"}[i]
		return append([]string{name, g.key(), g.time(option)}, g.options("NX", "XX", "gt", "LT", "GT", "lt", "what")...)
	case 12:
		return append([]string{"GETEX", g.key()}, g.options("EX", "PX", "EXAT", "PXAT", "persist", "NX")...)
	case 13:
		if g.IntN(2) == 0 {
			return []string{"SETEX", g.key(), g.time("EX"), g.value()}
		}
		return []string{"PSETEX", g.key(), g.time("PX"), g.value()}
	}
	return strings.Fields(g.pick("PING", "PING a", "PING a b", "ECHO a", "GET", "GET a b", "SET a", "SET a 1 EX", "MSET a 1 b", "MSETNX a 1 b",
		"NOSUCH a b", "SELECT 0", "SELECT 1", "SELECT 15", "UNWATCH", "CLIENT SETNAME x", "CLIENT GETNAME", "CLIENT SETNAME \x01"))
}

// episode returns commands that leave the connection outside MULTI.
func (g *generator) episode() [][]string {
	switch g.IntN(20) {
	case 0:
		var pattern string
		for range 1 + g.IntN(3) {
			pattern += g.pick("*", "*", "?", "a", "b", "k", `\*`, "[a-c]", "[^a]", "[n-m", `\`)
		}
		return [][]string{{"KEYS", pattern}, {"SCAN", "0", "MATCH", pattern, "COUNT", "1000"}}
	case 1:
		return [][]string{strings.Fields(g.pick("EXEC", "DISCARD", "FLUSHDB", "FLUSHALL", "RESET now", "FLUSHDB now", "SCAN x", "SCAN 0 COUNT 0", "SCAN 0 MATCH",
			"SCAN 0 COUNT 99 TYPE string", "SCAN 0 COUNT 99 TYPE list", "HELLO 4", "HELLO x", "AUTH a", "AUTH default a", "AUTH a b"))}
	case 5:
		return [][]string{append([]string{"EXISTS"}, generatedKeys...), {"DBSIZE"}} // Redis counts an expired key until it is looked up.
	case 2, 3, 4:
		var all [][]string
		if key := g.key(); g.IntN(2) == 0 {
			all = append(all, []string{"WATCH", key}, g.command(), g.command())
		}
		all = append(all, []string{"MULTI"})
		for range g.IntN(7) {
			all = append(all, g.command())
		}
		if g.IntN(10) == 0 {
			all = append(all, []string{"MULTI"})
		}
		return append(all, []string{g.pick("EXEC", "EXEC", "EXEC", "EXEC", "DISCARD")})
	}
	return [][]string{g.command()}
}

// same compares replies. queued has the commands that an EXEC would answer for.
func same(args []string, queued [][]string, ours, theirs reply) bool {
	byText := func(a, b reply) int { return cmp.Compare(a.text, b.text) }
	switch args[0] {
	case "EXEC":
		for i := range min(len(ours.items), len(theirs.items)) {
			if !same(queued[i], nil, ours.items[i], theirs.items[i]) {
				return false
			}
		}
		return ours.text == theirs.text
	case "KEYS":
		slices.SortFunc(theirs.items, byText)
	case "SCAN":
		if len(theirs.items) == 2 {
			slices.SortFunc(theirs.items[1].items, byText)
		}
	case "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME":
		// The servers ran the commands at different moments, except for times
		// that were given as deadlines.
		a, _ := strconv.ParseInt(ours.text[1:], 10, 64)
		b, _ := strconv.ParseInt(theirs.text[1:], 10, 64)
		second := int64(1)
		if args[0][0] == 'P' {
			second = 1000
		}
		if a > 0 && b > 0 && b < 4102444800*second {
			return max(a-b, b-a) < 300*second
		}
	}
	return ours.String() == theirs.String()
}

func TestRepliesAreThoseOfRedis(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			t.Parallel()
			theirs, ours := realRedis(t), alone(t).dial(t)
			theirs.do("HELLO", strconv.Itoa(protocol))
			ours.do("HELLO", strconv.Itoa(protocol))
			g := generator{Rand: rand.New(rand.NewPCG(uint64(protocol), 7))}
			g.spans = g.Perm(50_000)

			var history, queued [][]string
			for len(history) < 4000 {
				var pipeline [][]string
				for range 1 + g.IntN(12) {
					pipeline = append(pipeline, g.episode()...)
				}
				var raw strings.Builder
				for _, args := range pipeline {
					raw.WriteString(encode(args...))
				}
				theirs.send(raw.String())
				ours.send(raw.String())
				for _, args := range pipeline {
					history = append(history, args)
					got, want := ours.reply(), theirs.reply()
					if !same(args, queued, got, want) {
						t.Fatalf("command %d, %q: got %q, Redis says %q; it came after %q",
							len(history), args, got, want, history[max(0, len(history)-25):len(history)-1])
					}
					if want.text == "+QUEUED" {
						queued = append(queued, args)
					} else if args[0] == "EXEC" || args[0] == "DISCARD" {
						queued = nil
					}
				}
			}
		})
	}
}

func TestATransactionAbortsWhenThatOfRedisDoes(t *testing.T) {
	t.Parallel()
	theirs, ours := realRedis(t), alone(t).dial(t)
	for _, command := range []string{
		"CLIENT", "CLIENT NOSUCH", "CLIENT ID 1", "CLIENT INFO 1", "CLIENT GETNAME 1", "CLIENT SETNAME", "CLIENT SETNAME a b",
		"CLIENT SETNAME \x01", "CONFIG", "CONFIG NOSUCH", "CONFIG GET", "CONFIG GET nosuch", "COMMAND NOSUCH", "COMMAND COUNT 1",
		"COMMAND LIST 1", "COMMAND INFO nosuch", "CLIENT|ID", "NOSUCH", "GET", "MSET a 1 b", "PING a b", "ECHO", "TIME 1", "SET a 1 EX x",
		"MULTI", "MULTI 1", "EXEC 1", "DISCARD 1", "WATCH", "WATCH a", "UNWATCH 1", "RESET 1", "AUTH", "SCAN", "SELECT 1",
	} {
		for _, line := range []string{"MULTI", "INCR n", command, "INCR n", "EXEC", "GET n"} {
			args := strings.Fields(line)
			got, want := ours.do(args...).String(), theirs.do(args...).String()
			// The rest of this error says where to find the subcommands.
			if before, _, found := strings.Cut(want, ". Try "); got != want && (!found || !strings.HasPrefix(got, before)) {
				t.Fatalf("with %q in the transaction, %s: got %q, Redis says %q", command, line, got, want)
			}
		}
	}
}
