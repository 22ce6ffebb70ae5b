package report

import (
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

func render(t *testing.T, title string, r load.Result) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, title, load.Options{WarmUp: time.Second, Duration: 3 * time.Second}, r); err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"<script", "src=", "href=", "url(", "NaN", "Inf"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
	return page.String()
}

func TestThePageDrawsTheTimelineAndKeepsTextAsText(t *testing.T) {
	reads := func(us float64) load.Latency { return load.Latency{Ops: 1, P50: us, P99: us} }
	page := render(t, "<script>", load.Result{FirstError: "<script>", Timeline: []load.Point{
		{Seconds: 1, Reads: reads(100)}, {Seconds: 2, Reads: reads(10), LocalReads: 0.5}, {Seconds: 3}, {Seconds: 4, Reads: reads(1), LocalReads: 1},
	}})
	for what, want := range map[string]string{
		"latency that falls on a log scale, with a gap": `d="M277 12L277 12L478 112M880 212L880 212"`,
		"local reads that rise":                         `d="M277 212L277 212L478 112M880 12L880 12"`,
		"a shaded warm-up":                              `width="201"`,
		"the title":                                     "<h1>&lt;script&gt;</h1>",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", what)
		}
	}
}

func TestARunInWhichNothingSucceededHasNoLatencyChart(t *testing.T) {
	if page := render(t, "", load.Result{Errors: 1, Timeline: []load.Point{{Seconds: 4}}}); strings.Contains(page, "<h2>Latency") {
		t.Error("latency is drawn")
	}
}
