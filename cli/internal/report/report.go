// Package report draws the result of a run as one HTML page, which needs no
// script and no other file. It imports bench/load.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"runtime"

	"github.com/pogokv/pogokv/bench/load"
)

//go:embed page.html
var pageText string

type page struct {
	Title, Machine string
	Options        load.Options
	Result         load.Result
	Charts         []chart
}

// Write writes the page for a run that had [load.Options.Timeline] set.
func Write(w io.Writer, title string, o load.Options, r load.Result) error {
	t, err := template.New("").Funcs(template.FuncMap{
		"micros": load.Micros, "thousands": load.Thousands, "percent": percent,
		"count": func(n int64) string { return load.Thousands(float64(n)) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	machine := fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	return t.Execute(w, page{title, machine, o, r, charts(o, r)})
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func charts(o load.Options, r load.Result) []chart {
	// A period with no call of a kind has no latency, and leaves a gap.
	line := func(name, class string, value func(load.Point) (float64, bool)) series {
		s := series{Name: name, Class: class}
		for _, p := range r.Timeline {
			y, known := value(p)
			s.samples = append(s.samples, sample{p.Seconds, y, known})
		}
		return s
	}
	return nonEmpty(
		plot("Latency", o, logScale, load.Micros,
			line("reads, median", "first", func(p load.Point) (float64, bool) { return p.Reads.P50, p.Reads.P50 > 0 }),
			line("reads, p99", "first tail", func(p load.Point) (float64, bool) { return p.Reads.P99, p.Reads.P99 > 0 }),
			line("writes, median", "second", func(p load.Point) (float64, bool) { return p.Writes.P50, p.Writes.P50 > 0 }),
			line("writes, p99", "second tail", func(p load.Point) (float64, bool) { return p.Writes.P99, p.Writes.P99 > 0 })),
		plot("Reads answered without crossing the network", o, shareScale, percent,
			line("local reads", "first", func(p load.Point) (float64, bool) { return p.LocalReads, p.Reads.Ops > 0 && r.Scan.Ops == 0 })),
		plot("Operations a second", o, linearScale, load.Thousands,
			line("operations", "first", func(p load.Point) (float64, bool) { return p.OpsPerSecond, true })),
		plot("Cells moved in each period", o, linearScale, load.Thousands,
			line("moves", "second", func(p load.Point) (float64, bool) { return float64(p.Moves), true })),
	)
}

func nonEmpty(all ...chart) (kept []chart) {
	for _, c := range all {
		if len(c.Series) > 0 {
			kept = append(kept, c)
		}
	}
	return kept
}
