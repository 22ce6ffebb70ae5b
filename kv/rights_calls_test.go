package kv_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// A level is what a call needs, or a credential gives. Each includes those before it.
type level int

const (
	nothing level = iota
	loggedIn
	mayRead
	mayWrite
	mayManage
)

// A reach says which keys a call touches.
type reach int

const (
	noKey    reach = iota // It may tell of keys, but only of the caller's.
	oneKey                // It names a key, and is tried with one inside the prefixes and one outside.
	lists                 // It returns every key that the caller may see.
	sweeps                // It covers every key that the caller may see, and need not name them.
	everyKey              // It is refused to a token with prefixes.
)

// A call is one row of the table of rights. It returns all that the caller learns.
type call struct {
	name  string
	needs level
	reach reach
	run   func(ctx context.Context, db *kv.DB, key string) (any, error) // Nil for Redis and HTTP.
}

func update(fn func(tx *kv.Tx, key string) error) func(context.Context, *kv.DB, string) (any, error) {
	return func(ctx context.Context, db *kv.DB, key string) (any, error) {
		return nil, db.Update(ctx, func(tx *kv.Tx) error { return fn(tx, key) })
	}
}

func view(fn func(tx *kv.Tx, key string) (any, error)) func(context.Context, *kv.DB, string) (any, error) {
	return func(ctx context.Context, db *kv.DB, key string) (told any, err error) {
		err = db.View(ctx, func(tx *kv.Tx) (err error) {
			told, err = fn(tx, key)
			return err
		})
		return told, err
	}
}

// refusedAs takes an error that only a caller with the right can get for success.
func refusedAs(err, want error) (any, error) {
	if errors.Is(err, want) {
		return nil, nil
	}
	return nil, err
}

func gather[T any](seq func(func(T, error) bool)) (all []T, err error) {
	for item, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// lockTTL is short, so that a lock that is held for as long has been renewed.
const lockTTL = 200 * time.Millisecond

func whileLocked(ctx context.Context, take func(context.Context, string, ...kv.LockOption) (*kv.Lock, error), key string, fn func(*kv.Lock) error) error {
	lock, err := take(ctx, key+"/lock", kv.LockTTL(lockTTL))
	if err != nil {
		return err
	}
	return errors.Join(fn(lock), context.Cause(lock.Context()), lock.Unlock(ctx))
}

// feedOf names the feed of a seeded key.
func feedOf(key string) string { return strings.ReplaceAll(key, "/", "-") }

// ownCalls are the methods that ask nothing of the cluster, or that only a node's owner can use.
var ownCalls = strings.Fields("DB.Addr DB.Authorize DB.Close DB.Done DB.Err DB.HasSecret DB.Latencies DB.Rights DB.Secured DB.ServeClients DB.Stats DB.WithToken")

// goCalls has a row for every other method of DB and Tx, whose name is the first word of the row's.
func goCalls(secret string) []call {
	type ctx = context.Context
	return []call{
		{"DB.Get", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.Get(ctx, key) }},
		{"DB.Get from a quorum", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.Get(ctx, key, kv.Quorum()) }},
		{"DB.GetMany", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.GetMany(ctx, []string{otherOwnKey, key}) }},
		{"DB.Where", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.Where(ctx, key) }},
		{"DB.Put", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.Put(ctx, key, []byte("2")) }},
		{"DB.Delete", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return nil, db.Delete(ctx, key) }},
		{"DB.Add", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.Add(ctx, key, 1) }},
		{"DB.Batch", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			_, err := db.Batch(ctx, []kv.Op{kv.PutOp(key, nil), kv.DeleteOp(key + "2")})
			return nil, err
		}},
		{"DB.View", mayRead, oneKey, view(func(tx *kv.Tx, key string) (any, error) { return tx.GetMany([]string{key, otherOwnKey, "a/absent"}) })},
		{"DB.Update", mayWrite, oneKey, update(func(tx *kv.Tx, key string) error {
			return errors.Join(tx.Put(otherOwnKey, nil), tx.Put("a/1", nil), tx.Put("a/2", nil), tx.Put(key, nil))
		})},
		{"Tx.Get", mayRead, oneKey, view(func(tx *kv.Tx, key string) (any, error) { return tx.Get(key) })},
		{"Tx.GetMany", mayRead, oneKey, view(func(tx *kv.Tx, key string) (any, error) { return tx.GetMany([]string{key}) })},
		{"Tx.Put", mayWrite, oneKey, update(func(tx *kv.Tx, key string) error { return tx.Put(key, nil) })},
		{"Tx.Delete", mayWrite, oneKey, update(func(tx *kv.Tx, key string) error { return tx.Delete(key) })},
		{"Tx.Add", mayWrite, oneKey, update(func(tx *kv.Tx, key string) error { return tx.Add(key, 1) })},
		{"DB.Scan", mayRead, lists, func(ctx ctx, db *kv.DB, _ string) (any, error) { return gather(db.Scan(ctx, kv.Range{})) }},
		{"DB.Scan in reverse", mayRead, lists, func(ctx ctx, db *kv.DB, _ string) (any, error) { return gather(db.Scan(ctx, kv.Range{}, kv.Reverse())) }},
		{"DB.Lock", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return nil, whileLocked(ctx, db.Lock, key, func(*kv.Lock) error { time.Sleep(lockTTL); return nil })
		}},
		{"DB.TryLock", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return nil, whileLocked(ctx, db.TryLock, key, func(*kv.Lock) error { return nil })
		}},
		{"Tx.Holding", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return nil, whileLocked(ctx, db.Lock, key, func(lock *kv.Lock) error {
				return db.Update(ctx, func(tx *kv.Tx) error { return errors.Join(tx.Holding(lock), tx.Put(key, nil)) })
			})
		}},
		{"DB.Changes", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return gather(db.Changes(ctx, feedOf(key), "", kv.UntilNow()))
		}},
		{"DB.Changes from the state", mayRead, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return gather(db.Changes(ctx, feedOf(key), kv.FromState, kv.UntilNow()))
		}},
		{"DB.Feeds", mayRead, lists, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.Feeds(ctx) }},
		// Whoever may delete a feed makes it again in the next row.
		{"DB.DeleteFeed", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return nil, db.DeleteFeed(ctx, feedOf(key)) }},
		{"DB.CreateFeed", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) {
			return nil, db.CreateFeed(ctx, feedOf(key), kv.Prefix(key))
		}},
		{"Tx.Scan", mayRead, lists, view(func(tx *kv.Tx, _ string) (any, error) { return gather(tx.Scan(kv.Range{})) })},
		{"Tx.Scan before a write", mayWrite, lists, func(ctx ctx, db *kv.DB, key string) (told any, err error) {
			err = db.Update(ctx, func(tx *kv.Tx) (err error) {
				told, err = gather(tx.Scan(kv.Range{}))
				return errors.Join(err, tx.Put(key, nil))
			})
			return told, err
		}},
		{"DB.DeleteRange", mayWrite, oneKey, func(ctx ctx, db *kv.DB, key string) (any, error) { return db.DeleteRange(ctx, kv.Prefix(key)) }},
		{"DB.DeleteRanges", mayWrite, sweeps, func(ctx ctx, db *kv.DB, _ string) (any, error) {
			return db.DeleteRanges(ctx, kv.Range{End: "b/z"}, kv.Range{Start: "c"})
		}},
		{"DB.Count", mayRead, lists, func(ctx ctx, db *kv.DB, _ string) (any, error) {
			n, err := db.Count(ctx, kv.Range{})
			return seededKeys[:min(n, len(seededKeys))], err
		}},
		{"DB.Watch", mayRead, lists, func(ctx ctx, db *kv.DB, _ string) (any, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			var events []kv.Event
			for e, err := range db.Watch(ctx, kv.Range{}) {
				if events = append(events, e); err != nil || e.Kind == kv.EventSynced {
					return events, err
				}
			}
			return events, io.ErrUnexpectedEOF
		}},
		{"DB.Status", mayRead, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.Status(ctx) }},
		{"DB.Check", mayRead, everyKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.Check(ctx) }},
		{"DB.Backup", mayRead, everyKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.Backup(ctx, io.Discard) }},
		{"DB.SetFloor", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return nil, db.SetFloor(ctx, 3) }},
		{"DB.SetSurvival", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return nil, db.SetSurvival(ctx, kv.SurviveRegion) }},
		{"DB.RemoveNode", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) {
			return refusedAs(db.RemoveNode(ctx, "nobody"), kv.ErrInvalid)
		}},
		{"DB.Compact", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return nil, db.Compact(ctx) }},
		{"DB.Tokens", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.Tokens(ctx) }},
		{"DB.CreateToken", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return db.CreateToken(ctx, "brief", kv.ReadOnly) }},
		{"DB.RevokeToken", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return nil, db.RevokeToken(ctx, "brief") }},
		{"DB.RotateSecret", mayManage, noKey, func(ctx ctx, db *kv.DB, _ string) (any, error) { return nil, db.RotateSecret(ctx, secret) }},
	}
}

// textCalls makes rows of commands or requests, in which $K stands for the key and $F for its feed.
func textCalls(needs level, reach reach, texts ...string) (calls []call) {
	for _, text := range texts {
		calls = append(calls, call{name: text, needs: needs, reach: reach})
	}
	return calls
}

// sessionCommands are the Redis commands that reach no data.
var sessionCommands = strings.Fields("auth client command config discard echo exec hello ping quit reset select time unwatch")

// redisCalls has a row for every other command. Those of one row are parted by semicolons.
func redisCalls() (calls []call) {
	const get, set = "return(redis.call('GET',KEYS[1]))", "return(redis.call('SET',ARGV[1],'v'))"
	for _, group := range [][]call{
		textCalls(mayRead, oneKey, "get $K", "strlen $K", "mget "+otherOwnKey+" $K", "getrange $K 0 1", "exists $K", "type $K",
			"ttl $K", "pttl $K", "expiretime $K", "pexpiretime $K", "watch $K;unwatch", "multi;get $K;exec", "eval_ro "+get+" 1 $K",
			fmt.Sprintf("script load %s;evalsha_ro %s 1 $K", get, shaOf(get))),
		textCalls(mayWrite, oneKey, "set $K v", "setnx $K v", "setex $K 9 v", "psetex $K 9000 v", "getset $K v", "getdel $K", "getex $K ex 9",
			"append $K v", "mset "+otherOwnKey+" v $K v", "msetnx $K v", "setrange $K 0 v", "incr $K", "decr $K", "incrby $K 2", "decrby $K 2",
			"incrbyfloat $K 2", "del $K", "unlink $K", "expire $K 9", "pexpire $K 9000", "expireat $K 1", "pexpireat $K 1", "persist $K",
			"rename $K a/new", "rename "+otherOwnKey+" $K", "renamenx $K a/new", "copy $K a/new", "copy "+otherOwnKey+" $K replace",
			"copy "+otherOwnKey+" $K db 2", "select 2;set $K v", "multi;set "+otherOwnKey+" v;set $K v;exec",
			"eval "+set+" 0 $K", "eval "+set+" 1 "+hiddenKey+" $K", fmt.Sprintf("script load %s;evalsha %s 0 $K", set, shaOf(set))),
		textCalls(mayRead, lists, "keys *", "scan 0 count 100"),
		textCalls(mayRead, sweeps, "randomkey;randomkey;randomkey;randomkey;randomkey;randomkey", "dbsize", "info keyspace"),
		textCalls(mayWrite, sweeps, "flushdb", "flushall"),
		textCalls(mayWrite, everyKey, "script flush"),
	} {
		calls = append(calls, group...)
	}
	return calls
}

// httpCalls has a row for each path that needs a credential. The live page asks for nothing else.
func httpCalls() (calls []call) {
	for _, group := range [][]call{
		textCalls(loggedIn, noKey, "GET /metrics"),
		textCalls(mayRead, oneKey, "GET /v1/kv/$K", "HEAD /v1/kv/$K", "GET /v1/where/$K", "GET /v1/where?key=$K", "HEAD /v1/feeds/$F", "HEAD /v1/feeds/$F?state"),
		textCalls(mayWrite, oneKey, "PUT /v1/kv/$K", "DELETE /v1/kv/$K"),
		textCalls(mayRead, lists, "GET /v1/kv"),
		textCalls(mayRead, noKey, "GET /v1/status"),
		textCalls(mayManage, noKey, "GET /debug/pprof/threadcreate"),
	} {
		calls = append(calls, group...)
	}
	return calls
}
