package main

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pogokv/pogokv/bench/load"
)

// A plan is what a scenario will measure.
type plan struct {
	title    string
	notes    []string
	contests []contest
	once     []contest // Those that take too long for more than one round.
}

// A contest is one piece of work, done by each entrant in turn. The first is the
// one that the others are compared with.
type contest struct {
	name     string
	entrants []entrant
}

type entrant struct {
	name    string
	weaker  string // How its guarantees fall short of PogoKV's, if they do.
	measure func(*turn) ([]figure, error)
}

type figure struct {
	name  string
	unit  unit
	value float64
}

type unit string

const (
	perSecond unit = "ops/s"
	micros    unit = "us"
	mebibytes unit = "MiB"
	percent   unit = "%"
	whole     unit = "count"
	number    unit = ""
)

func (u unit) format(v float64) string {
	switch u {
	case perSecond, whole:
		return load.Thousands(v)
	case micros:
		return load.Micros(v)
	case mebibytes:
		return fmt.Sprintf("%.1f MiB", v)
	case percent:
		return fmt.Sprintf("%.1f%%", v)
	}
	return fmt.Sprintf("%.2f", v)
}

// The names of figures that are treated specially.
const (
	throughput  = "ops/s"
	failedCalls = "failed calls"
)

type table struct {
	Scenario string   `json:"scenario"`
	Title    string   `json:"title"`
	Machine  string   `json:"machine"`
	Rounds   int      `json:"rounds"`
	Notes    []string `json:"notes"`
	Rows     []row    `json:"rows"`
}

// A row is one figure of one entrant, over all rounds.
type row struct {
	Work   string    `json:"work"`
	Figure string    `json:"figure"`
	Store  string    `json:"store"`
	Weaker string    `json:"weaker,omitempty"`
	Unit   unit      `json:"unit"`
	Values []float64 `json:"values"`
	Median float64   `json:"median"`
	// Ratio is the first entrant's median over this one's. The first has none.
	Ratio float64 `json:"ratio,omitempty"`
}

// compete runs the rounds. Who goes first changes with each.
func (l *lab) compete(ctx context.Context, rounds int, contests []contest) ([]row, error) {
	results := make([]map[int][][]figure, len(contests)) // By entrant, then round.
	for round := range rounds {
		for i, c := range contests {
			if round == 0 {
				results[i] = map[int][][]figure{}
			}
			for j := range c.entrants {
				j = (j + round) % len(c.entrants)
				fmt.Fprintf(l.log, "round %d of %d: %s, %s\n", round+1, rounds, c.name, c.entrants[j].name)
				debug.FreeOSMemory() // The last turn's garbage is not this one's to collect.
				figures, err := l.take(ctx, c.entrants[j].measure)
				if err != nil {
					return nil, fmt.Errorf("%s, %s: %w", c.name, c.entrants[j].name, err)
				}
				results[i][j] = append(results[i][j], figures)
			}
		}
	}
	var rows []row
	for i, c := range contests {
		rows = append(rows, c.tabulate(results[i])...)
	}
	return rows, nil
}

// tabulate gives rows for the figures of the first entrant, and then for those that only others have.
func (c contest) tabulate(results map[int][][]figure) (rows []row) {
	var figures []figure
	for j := range c.entrants {
		for _, f := range results[j][0] {
			if !slices.ContainsFunc(figures, func(known figure) bool { return known.name == f.name }) {
				figures = append(figures, f)
			}
		}
	}
	for _, wanted := range figures {
		first := len(rows)
		for j, e := range c.entrants {
			r := row{Work: c.name, Figure: wanted.name, Store: e.name, Weaker: e.weaker, Unit: wanted.unit}
			for _, f := range slices.Concat(results[j]...) {
				if f.name == wanted.name {
					r.Values = append(r.Values, f.value)
				}
			}
			if len(r.Values) == 0 {
				continue
			}
			sorted := slices.Sorted(slices.Values(r.Values))
			r.Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
			if len(rows) > first && rows[first].Store == c.entrants[0].name && r.Median > 0 {
				r.Ratio = rows[first].Median / r.Median
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (t table) writeText(w io.Writer) error {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(tw, "\n%s\nRounds: %d, on %s.\n\n", t.Title, t.Rounds, t.Machine)
	fmt.Fprintf(tw, "work\tfigure\tstore\tmedian\trange\t%s ÷ this\n", t.Rows[0].Store)
	for _, r := range t.Rows {
		least, most := slices.Min(r.Values), slices.Max(r.Values)
		if r.Figure == failedCalls && most == 0 {
			continue
		}
		ratio := ""
		if r.Ratio > 0 {
			ratio = fmt.Sprintf("%.3g", r.Ratio)
		}
		fmt.Fprintf(tw, "%s\t%s\t%s\t%s\t%s to %s\t%s\n", r.Work, r.Figure, r.label(), r.Unit.format(r.Median), r.Unit.format(least), r.Unit.format(most), ratio)
	}
	fmt.Fprintf(tw, "\n%s\n", strings.Join(append(slices.Clone(t.Notes), t.footnotes()...), "\n"))
	return tw.Flush()
}

func (r row) label() string {
	if r.Weaker != "" {
		return r.Store + " *"
	}
	return r.Store
}

func (t table) footnotes() (lines []string) {
	for _, r := range t.Rows {
		if line := "* " + r.Store + " gives weaker guarantees: " + r.Weaker + "."; r.Weaker != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
