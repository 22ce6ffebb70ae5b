package kv_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// The hidden key lies between the prefixes of a limited token.
const ownKey, hiddenKey, otherOwnKey = "a/own", "b/hidden", "c/own"

var (
	seededKeys  = []string{ownKey, otherOwnKey, hiddenKey}
	ownPrefixes = []string{"c/", "a/", "__redis_db__/2/a/"}
)

// A holder has one kind of credential.
type holder struct {
	name string
	credential
	level   level
	limited bool
}

// A port is one way to reach the cluster.
type port struct {
	name  string
	calls []call
	open  func(credential) session
	// tokensOnly says that the secret opens nothing here, except for the calls that need it.
	tokensOnly bool
	// refusesRanges says that a range beyond the prefixes is refused, where others narrow it.
	refusesRanges bool
}

func securedStory(secret string, nodes int) story.Options {
	return story.Options{Nodes: nodes, Config: func(_ int, c *kv.Config) { c.Secret = secret }}
}

func createToken(c *story.Cluster, name string, access kv.Access, prefixes ...string) credential {
	c.T.Helper()
	token, err := c.Running()[0].CreateToken(c.Context(), name, access, prefixes...)
	c.Must(err)
	return credential{token: token}
}

func TestEveryCallOnEveryPortWithEveryKindOfToken(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, securedStory(secret, 3), func(c *story.Cluster) {
		t := c.T
		servePorts(c)
		holders := []holder{
			{"the secret", credential{secret: secret}, mayManage, false},
			{"a plain token", credential{token: tokenOf(t, secret, kv.ReadWrite)}, mayWrite, false},
			{"a plain read-only token", credential{token: tokenOf(t, secret, kv.ReadOnly)}, mayRead, false},
			{"a named token", createToken(c, "all", kv.ReadWrite), mayWrite, false},
			{"a named read-only token", createToken(c, "all-ro", kv.ReadOnly), mayRead, false},
			{"a token with prefixes", createToken(c, "some", kv.ReadWrite, ownPrefixes...), mayWrite, true},
			{"a read-only token with prefixes", createToken(c, "some-ro", kv.ReadOnly, ownPrefixes...), mayRead, true},
			{"a token for metrics", createToken(c, "metrics", kv.MetricsOnly), loggedIn, true},
			{"a token that was revoked after it connected", createToken(c, "revoked", kv.ReadWrite), nothing, true},
			{"another cluster's token", credential{token: tokenOf(t, kv.NewSecret(), kv.ReadWrite)}, nothing, true},
		}
		var inUse []*kv.DB
		goPort := func(name string, open func(credential) (*kv.DB, error)) port {
			return port{name: name, calls: goCalls(secret), open: func(as credential) session {
				db, err := open(as)
				if err == nil && db != c.DB(1) {
					inUse = append(inUse, db)
				}
				return goSession(c, db, err)
			}}
		}
		unguarded := goPort("a visitor that does not check itself", func(as credential) (*kv.DB, error) {
			db, err := visitAs(c, as)
			if err == nil {
				kv.DropOwnGuard(db)
			}
			return db, err
		})
		unguarded.refusesRanges = true
		ports := []port{
			goPort("a thin client", func(as credential) (*kv.DB, error) { return dialAs(c, as, false) }),
			goPort("a direct client", func(as credential) (*kv.DB, error) { return dialAs(c, as, true) }),
			goPort("a visitor", func(as credential) (*kv.DB, error) { return visitAs(c, as) }),
			unguarded,
			goPort("a member's DB", func(as credential) (*kv.DB, error) {
				if as.secret != "" {
					return c.DB(1), nil
				}
				return c.DB(1).WithToken(as.token)
			}),
			{name: "Redis", calls: redisCalls(), tokensOnly: true, open: func(as credential) session { return redisSession(c, as) }},
			{name: "HTTP", calls: httpCalls(), tokensOnly: true, open: func(as credential) session { return httpSession(c, as) }},
		}

		data := &seededData{Cluster: c}
		data.restore()
		for _, key := range seededKeys {
			c.Must(c.DB(0).CreateFeed(c.Context(), feedOf(key), kv.Prefix(key)))
		}
		c.HolderOf(hiddenKey)
		c.Eventually(func() error { // Or a status would have nothing to hide.
			s := fmt.Sprint(statusFrom(t, c.DB(0)))
			return unless(strings.Contains(s, hiddenKey), s)
		})
		for _, h := range holders {
			var sessions []session
			for _, p := range ports {
				sessions = append(sessions, p.open(h.credential))
			}
			if strings.Contains(h.name, "revoked") {
				c.Must(c.DB(2).RevokeToken(c.Context(), "revoked"))
				c.Advance(2 * time.Second)
			}
			for i, p := range ports {
				for _, row := range p.calls {
					data.try(p, h, sessions[i], row, ownKey)
					if row.reach == oneKey {
						data.try(p, h, sessions[i], row, hiddenKey)
					}
				}
			}
			for ; len(inUse) > 0; inUse = inUse[1:] {
				c.Must(inUse[0].Close())
			}
		}
	})
}

func (p port) allows(h holder, row call, key string) bool {
	switch {
	case p.tokensOnly && h.secret != "":
		return row.needs == mayManage
	case h.level < row.needs:
		return false
	case !h.limited:
		return true
	case row.reach == lists || row.reach == sweeps:
		return !p.refusesRanges || row.name == "DB.Feeds" // A member makes that list.
	default:
		return key != hiddenKey && row.reach != everyKey
	}
}

// seededData keeps the cluster's data the same for each call.
type seededData struct {
	*story.Cluster
	before map[string]kv.Version
}

func (d *seededData) versions() map[string]kv.Version {
	cells, err := gather(d.DB(0).Scan(d.Context(), kv.Range{}))
	d.Must(err)
	versions := map[string]kv.Version{}
	for _, cell := range cells {
		versions[cell.Key] = cell.Version
	}
	return versions
}

func (d *seededData) restore() {
	var ops []kv.Op
	for key := range d.versions() {
		ops = append(ops, kv.DeleteOp(key))
	}
	for _, key := range seededKeys {
		ops = append(slices.DeleteFunc(ops, func(op kv.Op) bool { return reflect.DeepEqual(op, kv.DeleteOp(key)) }), kv.PutOp(key, []byte("1")))
	}
	_, err := d.DB(0).Batch(d.Context(), ops)
	d.Must(err)
	d.before = d.versions()
}

// try makes one call, and checks its outcome, what it told, and what it changed.
func (d *seededData) try(p port, h holder, s session, row call, key string) {
	fail := func(format string, args ...any) {
		d.T.Errorf("%s of %s, through %s with %s: %.300s", row.name, key, p.name, h.name, fmt.Sprintf(format, args...))
	}
	told, err := s(row, key)
	if p.refusesRanges && row.name == "DB.Watch" && (errors.Is(err, kv.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)) {
		err = kv.ErrDenied // A watch asks again whatever a keeper answers, until it gives up.
	}
	allowed := p.allows(h, row, key)
	if allowed && err != nil || !allowed && !errors.Is(err, kv.ErrDenied) {
		fail("allowed: %t, and the error is %v", allowed, err)
	}
	if h.limited && strings.Contains(told, hiddenKey) {
		fail("it told of the hidden key: %s", told)
	}
	for _, key := range seededKeys {
		if allowed && row.reach == lists && !strings.Contains(told, key) && (key != hiddenKey || !h.limited) {
			fail("it did not list %s: %s", key, told)
		}
	}
	if row.needs != mayWrite {
		return
	}
	after := d.versions()
	if changed := !maps.Equal(d.before, after); changed && (!allowed || h.limited && after[hiddenKey] != d.before[hiddenKey]) {
		fail("the keys went from %v to %v", d.before, after)
	} else if allowed && row.reach == sweeps && after[ownKey]+after[otherOwnKey] != 0 {
		fail("it left %v", after)
	}
	if !maps.Equal(d.before, after) {
		d.restore()
	}
}

func TestEveryMethodAndRedisCommandIsInTheTableOfRights(t *testing.T) {
	inTable := func(calls []call, name string) bool {
		return slices.ContainsFunc(calls, func(row call) bool {
			return regexp.MustCompile(`(^|;)` + name + `( |;|$)`).MatchString(row.name)
		})
	}
	for _, typ := range []reflect.Type{reflect.TypeFor[*kv.DB](), reflect.TypeFor[*kv.Tx]()} {
		for method := range typ.Methods() {
			if name := typ.Elem().Name() + "." + method.Name; !slices.Contains(ownCalls, name) && !inTable(goCalls(""), name) {
				t.Errorf("%s has no row in goCalls: give it a rule in front.Guard or checkOrder, and in node.checkRequest", name)
			}
		}
	}
	story.Run(t, story.Options{}, func(c *story.Cluster) {
		t := c.T
		servePorts(c)
		list, err := dialRedis(c, "none").do("command")
		c.Must(err)
		names := regexp.MustCompile(`\*10\r\n\$\d+\r\n([a-z_]+)\r\n:`).FindAllStringSubmatch(list, -1)
		if len(names) < 50 {
			t.Fatalf("COMMAND gave %.200q", list)
		}
		for _, name := range names {
			if !slices.Contains(sessionCommands, name[1]) && !inTable(redisCalls(), name[1]) {
				t.Errorf("%s has no row in redisCalls", name[1])
			}
		}
	})
}
