package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// The experiment of section 4 of the Pogo-ant paper.
const (
	paperCells   = 58
	paperAsked   = 4
	paperRepeats = 10
)

// A Paper is the outcome of the experiment in the Pogo-ant paper: one node repeats
// a query for four cells that it does not hold.
type Paper struct {
	Cluster Cluster `json:"-"`
	On      []Query `json:"on,omitempty"`
	Off     []Query `json:"off,omitempty"`
	// Gain is the third query's time with placement off, over its time with it on.
	Gain float64 `json:"gain,omitempty"`
}

// A Query is the time that one query took, and the asking node's state afterwards.
type Query struct {
	Micros float64  `json:"us"`
	Copies int      `json:"copies"`
	Ants   []kv.Ant `json:"ants"`
}

// RunPaper runs the experiment on a new cluster for each setting of placement
// that is asked for. The cluster needs more nodes than the floor of three.
func RunPaper(ctx context.Context, c Cluster, on, off bool, progress func(string)) (Paper, error) {
	p := Paper{Cluster: c}
	p.Cluster.PlacementOff = false
	for _, arm := range []struct {
		wanted, off bool
		queries     *[]Query
	}{{on, false, &p.On}, {off, true, &p.Off}} {
		if c.PlacementOff = arm.off; !arm.wanted {
			continue
		}
		progress("running on " + c.String())
		err := c.use(ctx, func(nodes *kvtest.Cluster) (err error) {
			*arm.queries, err = repeatQuery(ctx, nodes)
			return err
		})
		if err != nil {
			return Paper{}, err
		}
	}
	if on && off {
		p.Gain = p.Off[2].Micros / max(p.On[2].Micros, 0.001)
	}
	return p, nil
}

func repeatQuery(ctx context.Context, nodes *kvtest.Cluster) ([]Query, error) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	keys, ops := make([]string, paperCells), make([]kv.Op, paperCells)
	for i := range keys {
		keys[i] = fmt.Sprintf("cell/%02d", i)
		ops[i] = kv.PutOp(keys[i], []byte(keys[i]))
	}
	if _, err := nodes.DB(nodes.Len()-1).Batch(ctx, ops); err != nil {
		return nil, err
	}
	asker := nodes.DB(0)
	keys, err := Strangers(ctx, asker, nodes.Name(0), keys, paperAsked)
	if err != nil {
		return nil, err
	}
	var queries []Query
	for range paperRepeats {
		start := time.Now()
		cells, err := asker.GetMany(ctx, keys)
		took := time.Since(start)
		if err != nil {
			return nil, err
		}
		for _, cell := range cells {
			if string(cell.Value) != cell.Key {
				return nil, fmt.Errorf("%s was read as %q", cell.Key, cell.Value)
			}
		}
		status, err := asker.Status(ctx)
		if err != nil {
			return nil, err
		}
		own := status.Nodes[slices.IndexFunc(status.Nodes, func(n kv.NodeStatus) bool { return n.Name == status.Self })]
		queries = append(queries, Query{load.InMicros(took), own.Copies, own.Colony})
	}
	return queries, nil
}

// Strangers returns the first n of keys that have no replica on the named node.
func Strangers(ctx context.Context, db *kv.DB, node string, keys []string, n int) ([]string, error) {
	var found []string
	for _, key := range keys {
		where, err := db.Where(ctx, key)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(where.Floor, node) {
			if found = append(found, key); len(found) == n {
				return found, nil
			}
		}
	}
	return nil, errors.New(node + " holds nearly every cell already; use more nodes")
}

// WriteText prints the outcome for a person.
func (p Paper) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%d cells on %v. One node repeats a query for %d cells that it does not hold.\n\n", paperCells, p.Cluster, paperAsked)
	t := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(t, "query")
	if p.Off != nil {
		fmt.Fprint(t, "\tplacement off\tants")
	}
	if p.On != nil {
		fmt.Fprint(t, "\tplacement on\tants")
	}
	for i := range paperRepeats {
		fmt.Fprintf(t, "\n%d", i+1)
		for _, arm := range [][]Query{p.Off, p.On} {
			if arm != nil {
				fmt.Fprintf(t, "\t%s\t%s", load.Micros(arm[i].Micros), describeAnts(arm[i].Ants))
			}
		}
	}
	fmt.Fprintln(t)
	t.Flush()
	if p.Gain > 0 {
		fmt.Fprintf(w, "\nWith placement the third query is %s times as fast. The paper gained 10 times.\n", load.Thousands(p.Gain))
	}
}

func describeAnts(ants []kv.Ant) string {
	text := fmt.Sprint(len(ants))
	for _, ant := range ants {
		text += fmt.Sprintf(" (cells %d, hunger %.2f)", ant.Cells, ant.Hunger)
	}
	return text
}
