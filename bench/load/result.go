package load

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency sums up calls that succeeded. Times are in microseconds, and
// percentiles are right to 1%.
type Latency struct {
	Ops  int64   `json:"ops"`
	Mean float64 `json:"mean_us"`
	P50  float64 `json:"p50_us"`
	P99  float64 `json:"p99_us"`
	P999 float64 `json:"p999_us"`
	Max  float64 `json:"max_us"`
}

// A Result is what a run measured, after its warm-up.
type Result struct {
	OpsPerSecond float64 `json:"ops_per_s"`
	Latency
	Errors     int64  `json:"errors"`
	FirstError string `json:"first_error,omitempty"`
	// Unsent counts the calls of a fixed rate whose turn had not come by the end,
	// because the database fell behind.
	Unsent     int64   `json:"unsent,omitempty"`
	LocalReads float64 `json:"local_reads"` // From 0 to 1.
	Moves      uint64  `json:"moves"`
	Seconds    float64 `json:"seconds"`

	Get      Latency `json:"get,omitzero"`
	Put      Latency `json:"put,omitzero"`
	Scan     Latency `json:"scan,omitzero"`
	Modify   Latency `json:"read_modify_write,omitzero"`
	Transfer Latency `json:"transfer,omitzero"`

	Timeline []Point `json:"timeline,omitempty"` // The warm-up too.
}

// A Point is one short period of a run.
type Point struct {
	Seconds      float64 `json:"seconds"` // At its end, from the start of the warm-up.
	OpsPerSecond float64 `json:"ops_per_s"`
	Reads        Latency `json:"reads"`  // Gets and scans.
	Writes       Latency `json:"writes"` // The rest.
	LocalReads   float64 `json:"local_reads"`
	Moves        uint64  `json:"moves"`
}

// A Row is a Latency with the name of its calls.
type Row struct {
	Name string
	Latency
}

// Rows returns each kind of call that was made, and their sum if there are several.
func (r Result) Rows() []Row {
	var rows []Row
	for _, row := range []Row{{"get", r.Get}, {"put", r.Put}, {"scan", r.Scan}, {"get+put", r.Modify}, {"transfer", r.Transfer}} {
		if row.Ops > 0 {
			rows = append(rows, row)
		}
	}
	if len(rows) > 1 {
		rows = append(rows, Row{"all", r.Latency})
	}
	return rows
}

// WriteText prints the result for a person.
func (r Result) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s operations a second over %.1f s, %d errors\n", Thousands(r.OpsPerSecond), r.Seconds, r.Errors)
	if r.Get.Ops+r.Modify.Ops > 0 {
		fmt.Fprintf(w, "%.1f%% of reads local, ", 100*r.LocalReads)
	}
	fmt.Fprintf(w, "%d moves\n\n", r.Moves)
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(t, "\tcalls\tmean\tp50\tp99\tp99.9\tmax\t")
	for _, row := range r.Rows() {
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t\n", row.Name, Thousands(float64(row.Ops)),
			Micros(row.Mean), Micros(row.P50), Micros(row.P99), Micros(row.P999), Micros(row.Max))
	}
	t.Flush()
	if r.Unsent > 0 {
		fmt.Fprintf(w, "\nThe rate was not kept up: %d calls were still waiting at the end.\n", r.Unsent)
	}
}

// Micros writes a time in microseconds with three digits and the unit that fits.
func Micros(us float64) string {
	switch {
	case us < 0.9995:
		return fmt.Sprintf("%.3g ns", us*1e3)
	case us < 999.5:
		return fmt.Sprintf("%.3g µs", us)
	case us < 999_500:
		return fmt.Sprintf("%.3g ms", us/1e3)
	}
	return fmt.Sprintf("%.2f s", us/1e6)
}

// InMicros returns d in the unit of [Latency].
func InMicros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// Thousands rounds a count, and groups its digits.
func Thousands(n float64) string {
	s := fmt.Sprintf("%.0f", n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// longest is the top of a histogram. Anything slower counts as that.
const longest = 10 * time.Minute

// A tally collects latencies, to the nanosecond. Its zero value is empty.
type tally struct {
	histogram *hdrhistogram.Histogram
	count     int64
	sum       float64
}

func (t *tally) prepare() {
	if t.histogram == nil {
		t.histogram = hdrhistogram.New(1, int64(longest), 2)
	}
}

func (t *tally) record(d time.Duration) {
	t.prepare()
	_ = t.histogram.RecordValue(int64(min(d, longest))) // It is in range.
	t.count++
	t.sum += float64(d)
}

func (t *tally) add(other *tally) {
	if other.count > 0 {
		t.prepare()
		t.histogram.Merge(other.histogram)
		t.count += other.count
		t.sum += other.sum
	}
}

func (t *tally) reset() {
	if t.count > 0 {
		t.histogram.Reset()
		t.count, t.sum = 0, 0
	}
}

func summarize(tallies ...tally) Latency {
	var t tally
	for i := range tallies {
		t.add(&tallies[i])
	}
	if t.count == 0 {
		return Latency{}
	}
	at := func(percent float64) float64 { return InMicros(time.Duration(t.histogram.ValueAtQuantile(percent))) }
	return Latency{Ops: t.count, Mean: t.sum / float64(t.count) / 1e3, P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)}
}
