package sim

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// A Report is the outcome of a simulation.
type Report struct {
	Options Options     `json:"options"` // With the defaults filled in.
	Rows    []Row       `json:"rows"`
	Access  []AccessRow `json:"access"`
	Repair  []RepairRow `json:"repair"`
}

// A Row gives the mean round trips per operation of one workload under each
// policy, and what placement did to earn its figure.
type Row struct {
	Workload   string  `json:"workload"`
	Costs              // What callers wait for.
	Charged    Costs   `json:"charged"`     // With the charges for moves and for keeping copies.
	LocalReads float64 `json:"local_reads"` // From 0 to 1.
	Moves      float64 `json:"moves_per_1000"`
	Copies     float64 `json:"copies_per_1000"`
}

// Costs are the mean round trips per operation, by policy.
type Costs struct {
	FixedHash float64 `json:"fixed_hash"`
	LRU       float64 `json:"lru"`
	S3FIFO    float64 `json:"s3_fifo"`
	Placement float64 `json:"placement"`
	Oracle    float64 `json:"oracle"`
}

const costsHeader = "workload\tfixed hash\tLRU cache\tS3-FIFO cache\tplacement\toracle"

func (c Costs) columns() string {
	return fmt.Sprintf("%.3f\t%.3f\t%.3f\t%.3f\t%.3f", c.FixedHash, c.LRU, c.S3FIFO, c.Placement, c.Oracle)
}

// An AccessRow sets the formulas of randomized access beside a measurement.
type AccessRow struct {
	Users       int     `json:"users"`
	Resources   int     `json:"resources"`
	Beta        float64 `json:"beta"`
	Probability float64 `json:"best_probability"`
	Gain        float64 `json:"best_gain"`
	Simulated   float64 `json:"simulated_gain"`
	BestUsers   int     `json:"best_users"`
	Limit       float64 `json:"limit_gain"`
}

// A RepairRow gives the rounds that a repair takes, by how its targets are chosen.
type RepairRow struct {
	Transfers int     `json:"transfers"`
	Targets   int     `json:"targets"`
	Emptiest  float64 `json:"emptiest"`
	Random    float64 `json:"random"` // With probability α*; a mean.
	Partition float64 `json:"partition"`
}

// WriteText prints the report as four tables.
func (r Report) WriteText(w io.Writer) {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer t.Flush()
	o := r.Options
	fmt.Fprintf(t, "Round trips per operation, lower is better (%d nodes, %d keys, %d slots a node, seed %d)\n", o.Nodes, o.Keys, o.MaxCells, o.Seed)
	fmt.Fprintln(t, costsHeader+"\tlocal reads\tmoves/1000\tcopies/1000")
	for _, row := range r.Rows {
		fmt.Fprintf(t, "%s\t%s\t%.0f%%\t%.2f\t%.2f\n", row.Workload, row.columns(), 100*row.LocalReads, row.Moves, row.Copies)
	}
	fmt.Fprintln(t, "\nThe same, with charges for moves and for keeping copies")
	fmt.Fprintln(t, costsHeader)
	for _, row := range r.Rows {
		fmt.Fprintf(t, "%s\t%s\n", row.Workload, row.Charged.columns())
	}
	fmt.Fprintf(t, "\nRandomized access: the formulas, and the mean gain of %d trials\n", o.Trials)
	fmt.Fprintln(t, "users\tresources\tβ\tα*\tEG*\tsimulated\tn*\tlimit")
	for _, row := range r.Access {
		fmt.Fprintf(t, "%d\t%d\t%g\t%.4f\t%.4f\t%.4f\t%d\t%.4f\n",
			row.Users, row.Resources, row.Beta, row.Probability, row.Gain, row.Simulated, row.BestUsers, row.Limit)
	}
	fmt.Fprintln(t, "\nRounds to repair, when a target takes one snapshot a round")
	fmt.Fprintln(t, "transfers\ttargets\temptiest\tα*\tpartition")
	for _, row := range r.Repair {
		fmt.Fprintf(t, "%d\t%d\t%.0f\t%.1f\t%.0f\n", row.Transfers, row.Targets, row.Emptiest, row.Random, row.Partition)
	}
}
