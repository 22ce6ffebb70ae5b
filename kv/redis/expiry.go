package redis

import (
	"math"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// An expiry says when a key expires. The zero expiry is never.
type expiry struct {
	at time.Time // By this node's clock.
	// ttl is positive if the client gave a span of time. The keeper counts that by
	// its own clock, so a lock does not lapse early when clocks disagree.
	ttl time.Duration
}

// maxTTL keeps a span within a time.Duration. A longer one becomes a deadline.
const maxTTL = 100 * 365 * 24 * time.Hour

// lastDeadlineMillis is in the year 2262, after which the DB has no deadlines.
const lastDeadlineMillis = math.MaxInt64 / int64(time.Millisecond)

func (e expiry) option() kv.WriteOption {
	if e.ttl > 0 {
		return kv.TTL(e.ttl)
	}
	return kv.ExpiresAt(e.at)
}

// A unit is one of the four ways in which commands give a time.
type unit byte

const (
	seconds unit = iota + 1
	millis
	unixSeconds
	unixMillis
)

func (u unit) millis() int64 {
	if u == seconds || u == unixSeconds {
		return 1000
	}
	return 1
}

func (u unit) relative() bool { return u == seconds || u == millis }

// expiry converts n of the unit, for the command called name.
func (u unit) expiry(n int64, name string) (expiry, error) {
	var from int64
	if u.relative() {
		from = time.Now().UnixMilli()
	}
	if n > (math.MaxInt64-from)/u.millis() || n < math.MinInt64/u.millis() {
		return expiry{}, invalidExpiry(name)
	}
	ms := n * u.millis()
	e := expiry{at: time.UnixMilli(min(max(from+ms, 0), lastDeadlineMillis))}
	if u.relative() && ms > 0 && ms <= maxTTL.Milliseconds() {
		e.ttl = time.Duration(ms) * time.Millisecond
	}
	return e, nil
}

func invalidExpiry(name string) error {
	return replyErrorf("ERR invalid expire time in '%s' command", name)
}

// readReply gives the reply of TTL, PTTL, EXPIRETIME or PEXPIRETIME.
func (u unit) readReply(w *resp.Writer, c kv.Cell) {
	switch {
	case c.Version == 0:
		w.Int(-2)
	case c.Expires.IsZero():
		w.Int(-1)
	default:
		ms := c.Expires.UnixMilli()
		if u.relative() {
			ms = max(ms-time.Now().UnixMilli(), 0)
		}
		w.Int(ms/u.millis() + 2*(ms%u.millis())/u.millis()) // To the nearest.
	}
}

// A timeOption is the EX, PX, EXAT or PXAT of SET and GETEX, if there is one.
type timeOption struct {
	unit   unit
	amount []byte
}

func (o timeOption) given() bool { return o.unit != 0 }

// take reports whether option, in lower case, is one that may come next, and
// has its amount in rest.
func (o *timeOption) take(option []byte, rest [][]byte) bool {
	var u unit
	switch string(option) {
	case "ex":
		u = seconds
	case "px":
		u = millis
	case "exat":
		u = unixSeconds
	case "pxat":
		u = unixMillis
	}
	if u == 0 || len(rest) == 0 || o.given() && o.unit != u {
		return false
	}
	o.unit, o.amount = u, rest[0]
	return true
}

func (o timeOption) expiry(name string) (expiry, error) {
	if !o.given() {
		return expiry{}, nil
	}
	switch n, ok := number.Int(o.amount); {
	case !ok:
		return expiry{}, errNotInteger
	case n <= 0:
		return expiry{}, invalidExpiry(name)
	default:
		return o.unit.expiry(n, name)
	}
}

// expireCommand makes a command of the EXPIRE family.
func expireCommand(name string, u unit) *command {
	return &command{arity: -3, keys: keySpec{1, 1}, flags: writes, apply: func(t *txn, args [][]byte) error {
		when, err := parseExpireCondition(args[3:])
		if err != nil {
			return err
		}
		n, ok := number.Int(args[2])
		if !ok {
			return errNotInteger
		}
		e, err := u.expiry(n, name)
		if err != nil {
			return err
		}
		c := t.get(args[1])
		allowed := c.Version != 0 && when.holds(c.Expires, e.at)
		if allowed {
			t.put(args[1], c.Value, e)
		}
		t.out.Bool(allowed)
		return nil
	}}
}

// An expireCondition holds the options NX, XX, GT and LT.
type expireCondition struct{ none, some, later, sooner bool }

func parseExpireCondition(options [][]byte) (expireCondition, error) {
	var c expireCondition
	for _, option := range options {
		switch word(option) {
		case "nx":
			c.none = true
		case "xx":
			c.some = true
		case "gt":
			c.later = true
		case "lt":
			c.sooner = true
		default:
			return c, replyErrorf("ERR Unsupported option %s", clip(option))
		}
	}
	switch {
	case c.none && (c.some || c.later || c.sooner):
		return c, replyError("ERR NX and XX, GT or LT options at the same time are not compatible")
	case c.later && c.sooner:
		return c, replyError("ERR GT and LT options at the same time are not compatible")
	}
	return c, nil
}

// holds counts a key that does not expire as expiring after any deadline.
func (c expireCondition) holds(old, next time.Time) bool {
	if old.IsZero() {
		return !c.some && !c.later
	}
	was, now := old.UnixMilli(), next.UnixMilli()
	return !c.none && (!c.later || now > was) && (!c.sooner || now < was)
}

func persist(t *txn, args [][]byte) error {
	c := t.get(args[1])
	expires := !c.Expires.IsZero()
	if expires {
		t.put(args[1], c.Value, expiry{})
	}
	t.out.Bool(expires)
	return nil
}
