package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// catchUpTime is how long a replica has to reach the Checksum command.
const catchUpTime = 10 * time.Second

// A surveyOrder has a member survey all its replicas.
type surveyOrder struct {
	Checksum uint64       // The id of the command at which they are compared, or zero.
	Awaited  []ident.Nest // Those that are given time to reach it.
}

func (o surveyOrder) give(ctx context.Context, member node.AdminFunc) (surveys []survey, err error) {
	args, err := json.Marshal(o)
	var out bytes.Buffer
	if err == nil {
		err = member(ctx, front.AdminRequest{Verb: VerbSurvey, Args: args}, &out)
	}
	if err == nil {
		err = json.Unmarshal(out.Bytes(), &surveys)
	}
	return surveys, err
}

// WriteSurveys surveys all of a member's replicas, and has those that are damaged rebuilt. One
// that has not reached the Checksum command is surveyed as it is.
func WriteSurveys(ctx context.Context, n *node.Node, args []byte, out io.Writer) error {
	var order surveyOrder
	if err := json.Unmarshal(args, &order); err != nil {
		return fmt.Errorf("%w: %w", fault.ErrInvalid, err)
	}
	groups := n.Cluster.Host().Groups()
	views := takeViews(ctx, n, groups, order)
	defer func() {
		for _, view := range views {
			if view != nil {
				view.Close()
			}
		}
	}()
	surveys := []survey{}
	for i, g := range groups {
		s, err := surveyReplica(ctx, g, views[i], n.Cluster.Settings().Nests)
		if err == nil {
			surveys = append(surveys, s)
		} else if !errors.Is(err, fault.ErrClosed) || n.Life.Err() != nil { // Otherwise the replica was dropped.
			return err
		}
	}
	return json.NewEncoder(out).Encode(surveys)
}

// takeViews returns the view that each replica has set aside, or nil.
func takeViews(ctx context.Context, n *node.Node, groups []*replica.Group, order surveyOrder) []*store.View {
	views := make([]*store.View, len(groups))
	var waits sync.WaitGroup
	for i, g := range groups {
		var patience time.Duration
		if slices.Contains(order.Awaited, g.Nest()) && !g.Status().Damaged {
			patience = catchUpTime
		}
		if machine := n.Nest(g.Nest()); machine != nil {
			waits.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				views[i] = machine.TakeView(ctx, order.Checksum)
			})
		}
	}
	waits.Wait()
	return views
}

// surveyReplica closes view, which is nil if the replica has set none aside.
func surveyReplica(ctx context.Context, g *replica.Group, view *store.View, founded int) (s survey, err error) {
	inCut := view != nil
	if !inCut {
		if view, err = g.Table().View(); err != nil {
			return s, err
		}
	}
	defer view.Close()
	s, err = inspect(ctx, view, g.Nest(), founded)
	if s.InCut = inCut; err != nil || !s.Damaged {
		return s, err
	}
	if g.Damaged(errors.New(s.Faults[0])); len(g.Status().Config.Voters) > 1 {
		s.Faults = append(s.Faults, "this replica is now being rebuilt from another; check the disk")
	} else {
		s.Faults = append(s.Faults, "there is no other replica; overwrite or delete the damaged keys, or restore a backup")
	}
	return s, nil
}
