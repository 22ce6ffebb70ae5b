package node

import (
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// about returns a request in which every field that can name a key names this one.
func about(verb msg.Verb, key string) *msg.Request {
	keys, ops := cell.Range{Start: key, End: cell.After(key)}, []cell.Op{{Action: cell.Put, Key: key}}
	return &msg.Request{
		Verb: verb, Wants: []msg.Want{{Key: key}}, Command: state.Command{Step: state.Write, Ops: ops}, Parts: []msg.Part{{Ops: ops}},
		Query: cell.Query{Range: keys}, Subscription: &msg.SubscriptionUpdate{Add: []cell.Range{keys}}, Ant: new(msg.Ant), Survey: new(state.Survey),
		Reader: msg.Reader{ID: 1, Step: msg.Hold},
	}
}

func TestEveryVerbHasARuleForVisitorsWithTokens(t *testing.T) {
	type rule struct {
		needs rights.Level
		keyed bool
	}
	rules := map[msg.Verb]rule{
		msg.Read: {rights.Read, true}, msg.Describe: {rights.Read, true}, msg.Snapshot: {rights.Read, true},
		msg.Scan: {rights.Read, true}, msg.Subscribe: {rights.Read, true},
		msg.Reserve: {rights.Write, true}, msg.AwaitLock: {rights.Write, true}, msg.RenewLock: {rights.Write, true},
		msg.Propose: {rights.Write, true}, msg.Transact: {rights.Write, true},
		msg.Renew: {needs: rights.Read}, msg.Probe: {needs: rights.Read}, msg.Release: {needs: rights.Read}, msg.AwaitCleared: {needs: rights.Write},
		msg.Inquire: {needs: rights.Manage}, msg.Offer: {needs: rights.Manage}, msg.Survey: {needs: rights.Manage},
		msg.Changes: {needs: rights.Manage}, // A member reads feeds for such a visitor.
	}
	for verb := range msg.Verb(64) {
		rule, listed := rules[verb]
		if !listed {
			var w codec.Writer
			about(verb, "own").Write(&w)
			r := codec.Reader{B: w.B}
			if new(msg.Request).Read(&r); r.Done() == nil {
				t.Errorf("verb %d has no rule", verb)
			}
			rule.needs = rights.Manage
		}
		for level := range rights.Manage {
			for _, key := range []string{"own", "foreign"} {
				err := checkRequest(rights.Rights{Level: level, Prefixes: []string{"own"}}, 1, about(verb, key))
				if allowed := level >= rule.needs && (key == "own" || !rule.keyed); allowed != (err == nil) || err != nil && !errors.Is(err, fault.ErrDenied) {
					t.Errorf("verb %d of the %s key, at level %d: %v", verb, key, level, err)
				}
			}
		}
	}
}

func TestAVisitorWithATokenCannotSendWhatOnlyKeepersDo(t *testing.T) {
	changes := []func(*msg.Request){
		func(q *msg.Request) { q.Writer = 2 },
		func(q *msg.Request) { q.Command.Txn.Number = 1 },
		func(q *msg.Request) { q.Command.Others = []ident.Nest{1} },
		func(q *msg.Request) { q.Command.Batch = new(state.Batch) },
		func(q *msg.Request) { q.Command.Version = 1 },
	}
	for _, step := range []state.Step{state.Prepare, state.Resolve, state.Abort, state.Forget, state.EnableLeases, state.Surrender, state.Lift, state.AddPin, state.TrimPin, state.Checksum} {
		changes = append(changes, func(q *msg.Request) { q.Command.Step = step })
	}
	for action := cell.Expire; action <= cell.TakeTrail; action++ {
		changes = append(changes, func(q *msg.Request) { q.Command.Ops[0].Action = action })
	}
	for i, change := range changes {
		q := about(msg.Propose, "k")
		change(q)
		if err := checkRequest(rights.Rights{Level: rights.Write}, 1, q); !errors.Is(err, fault.ErrDenied) {
			t.Errorf("change %d: %v", i, err)
		}
	}
}

func TestAHomeNamesNoKeyOutsideTheScannedRange(t *testing.T) {
	home := state.Home{Cursors: []state.Cursor{{Key: "a"}, {Key: "m/k"}, {Key: "z"}}}
	for i, c := range homeWithin(home, cell.Range{Start: "m/", End: "m0"}).Cursors {
		if want := []string{"m/", "m/k", "m0"}[i]; c.Key != want {
			t.Errorf("the cursor %q became %q, want %q", home.Cursors[i].Key, c.Key, want)
		}
	}
}
