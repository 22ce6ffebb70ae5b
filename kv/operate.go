package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/pogokv/pogokv/kv/internal/admin/audit"
	"github.com/pogokv/pogokv/kv/internal/admin/backup"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// The orders that a DB gives to its node, and that node to the members. Their
// arguments are plain bytes, and their answers JSON, except for a backup.
const (
	verbStatus  = "status"
	verbWhere   = "where"
	verbCheck   = "check"
	verbBackup  = "backup"
	verbFloor   = "floor"
	verbSurvive = "survive"
	verbRemove  = "remove"
	verbCompact = "compact"

	verbTokens      = "tokens"
	verbCreateToken = "create-token"
	verbRevokeToken = "revoke-token"
	verbRotate      = "rotate"

	verbOwnStatus  = "own-status"
	verbOwnCompact = "own-compact"
)

// operate carries out an administrative order on this node.
func operate(ctx context.Context, n *node.Node, order front.AdminRequest, out io.Writer) error {
	if err := checkOrder(order); err != nil {
		return err
	}
	if n.Options.Cluster.Identity.IsToken() {
		return forwardOrder(ctx, n, order, out)
	}
	switch order.Verb {
	case verbStatus:
		return json.NewEncoder(out).Encode(status(ctx, n).seenBy(order.Rights))
	case verbWhere:
		l, err := where(ctx, n, string(order.Args))
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(l)
	case verbFeeds, verbChanges, verbCreateFeed, verbDeleteFeed:
		return operateFeed(ctx, n, order, out)
	case verbCheck:
		report, err := audit.Cluster(ctx, n)
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(CheckReport(report))
	case verbBackup:
		return logOrder(n, order, backup.Write(ctx, n, out), "backup")
	case verbFloor:
		floor, err := strconv.Atoi(string(order.Args))
		if err != nil || floor < 1 || floor > maxFloor {
			return fmt.Errorf("%w: the floor must be from 1 to %d, not %.20s", ErrInvalid, maxFloor, order.Args)
		}
		return logOrder(n, order, n.Cluster.SetFloor(ctx, floor), "set the floor", "floor", floor)
	case verbSurvive:
		return logOrder(n, order, setSurvival(ctx, n.Cluster, Survival(order.Args)), "set the survival goal", "goal", string(order.Args))
	case verbRemove:
		return logOrder(n, order, n.Cluster.Remove(ctx, string(order.Args)), "remove a member", "name", string(order.Args))
	case verbCompact:
		return logOrder(n, order, compact(ctx, n), "compact")
	case verbTokens:
		return listTokens(n, out)
	case verbCreateToken:
		return createToken(ctx, n, order, out)
	case verbRevokeToken:
		return logOrder(n, order, n.Cluster.RevokeToken(ctx, string(order.Args)), "revoke a token", "name", string(order.Args))
	case verbRotate:
		return logOrder(n, order, rotateSecret(ctx, n, order.Args), "rotate the secret")
	}
	if n.Cluster.Host() == nil {
		return fault.Unavailable(errors.New("this node is a visitor, or is still starting"))
	}
	switch order.Verb {
	case verbOwnStatus:
		return json.NewEncoder(out).Encode(ownStatus(n))
	case verbOwnCompact:
		return n.Cluster.Store().Compact(ctx)
	case audit.VerbSurvey:
		return audit.WriteSurveys(ctx, n, order.Args, out)
	case audit.VerbVerify:
		return n.Cluster.Store().VerifyShared(ctx)
	case audit.VerbUnfinished:
		return json.NewEncoder(out).Encode(audit.Unfinished(n))
	}
	return fmt.Errorf("%w: this node does not know the operation %.40q", ErrInvalid, order.Verb)
}

// newOrder returns an order from this process, whose rights only a server lowers.
func newOrder(verb, args string) front.AdminRequest {
	return front.AdminRequest{Verb: verb, Args: []byte(args), Rights: rights.Local, Repeatable: verb != verbFloor && verb != verbSurvive && verb != verbRemove && verb != verbRevokeToken}
}

// ask gives an order whose answer is a T.
func ask[T any](ctx context.Context, to node.AdminFunc, verb, args string) (answer T, err error) {
	var out bytes.Buffer
	if err = to(ctx, newOrder(verb, args), &out); err == nil {
		err = json.Unmarshal(out.Bytes(), &answer)
	}
	return answer, err
}

// SetFloor changes how many members hold every cell. It returns when the change
// is recorded; the cluster then follows by itself, as [DB.Status] shows. In a
// secured cluster it takes the secret.
func (db *DB) SetFloor(ctx context.Context, n int) error {
	return db.service.Administer(ctx, newOrder(verbFloor, strconv.Itoa(n)), io.Discard)
}

// RemoveNode drains the member with this name, or forgets it if it is dead. It
// returns when that is recorded. Once its replicas are rebuilt on the others, the
// member stops and vanishes from [DB.Status]. It is refused if fewer members than
// the floor would remain. In a secured cluster it takes the secret.
func (db *DB) RemoveNode(ctx context.Context, name string) error {
	if len(name) > MaxKeyBytes {
		return fmt.Errorf("%w: no member has a name of %d bytes", ErrInvalid, len(name))
	}
	return db.service.Administer(ctx, newOrder(verbRemove, name), io.Discard)
}

// Compact gives unused disk space back, on one member after another, while the
// cluster serves. Each needs room for a second copy of its live data. A member
// that fails, or is down, is named in the error and does not hold up the rest.
// In a secured cluster it takes the secret.
func (db *DB) Compact(ctx context.Context) error {
	return db.service.Administer(ctx, newOrder(verbCompact, ""), io.Discard)
}

func compact(ctx context.Context, n *node.Node) error {
	var errs []error
	for _, m := range n.Cluster.View().Members {
		if err := n.Member(m.ID)(ctx, newOrder(verbOwnCompact, ""), io.Discard); err != nil {
			errs = append(errs, fmt.Errorf("compacting %s: %w", m.Name, err))
		}
		if len(errs) > 0 && ctx.Err() != nil {
			break
		}
	}
	return errors.Join(errs...)
}
