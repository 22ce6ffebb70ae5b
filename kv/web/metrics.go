package web

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pogokv/pogokv/kv"
)

// statusTimeout is well inside Prometheus's default scrape timeout.
const statusTimeout = 3 * time.Second

// metrics holds what lasts from one scrape to the next. No label or value comes
// from a key, a token or a request.
type metrics struct {
	registry *prometheus.Registry
	failures *prometheus.CounterVec
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.failures = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "pogokv_http_errors_total",
		Help: "HTTP requests answered with an error, by its code.",
	}, []string{"code"})
	m.registry.MustRegister(m.failures, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (h *handler) serveMetrics(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	var now samples
	var gatherers prometheus.Gatherers
	switch {
	case r.db != nil: // The gauges come from the node itself, since a token for metrics gets no status.
		now, gatherers = measure(ctx, h.db), append(gatherers, h.metrics.registry)
	case h.credentials.secured:
		// A node that is opening does not know which tokens are revoked, so it tells no more than /readyz.
		now.addStatusUp(false)
	default:
		now, gatherers = newSamples(kv.Stats{}, kv.Latencies{}, nil), append(gatherers, h.metrics.registry)
	}
	scrape := prometheus.NewRegistry()
	if err := scrape.Register(now); err != nil {
		return err
	}
	promhttp.HandlerFor(append(gatherers, scrape), promhttp.HandlerOpts{}).ServeHTTP(w, r.Request)
	return nil
}

// samples is a collector of the values of one moment.
type samples []prometheus.Metric

// measure reports the counters even if there is no status.
func measure(ctx context.Context, db *kv.DB) samples {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := db.Status(ctx)
	if err != nil {
		return newSamples(db.Stats(), db.Latencies(), nil)
	}
	return newSamples(db.Stats(), db.Latencies(), &status)
}

func newSamples(stats kv.Stats, latencies kv.Latencies, status *kv.Status) (s samples) {
	s.addStats(stats)
	s.addLatencies(latencies)
	s.addStatusUp(status != nil)
	if status != nil {
		s.addStatus(*status)
	}
	return s
}

func (s samples) Describe(chan<- *prometheus.Desc) {}

func (s samples) Collect(out chan<- prometheus.Metric) {
	for _, m := range s {
		out <- m
	}
}

func (s *samples) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	desc := prometheus.NewDesc("pogokv_"+name, help, nil, labels)
	m, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		m = prometheus.NewInvalidMetric(desc, err)
	}
	*s = append(*s, m)
}

func (s *samples) counter(name, help string, value float64) {
	s.add(prometheus.CounterValue, name+"_total", help, value, nil)
}

func (s *samples) gauge(name, help string, value float64) {
	s.add(prometheus.GaugeValue, name, help, value, nil)
}

func (s *samples) histogram(name, help string, h kv.Histogram, labels prometheus.Labels) {
	buckets := map[float64]uint64{}
	for _, b := range h.Buckets {
		buckets[b.UpTo.Seconds()] = b.Count
	}
	desc := prometheus.NewDesc("pogokv_"+name+"_duration_seconds", help, nil, labels)
	m, err := prometheus.NewConstHistogram(desc, h.Count, h.Sum.Seconds(), buckets)
	if err != nil {
		m = prometheus.NewInvalidMetric(desc, err)
	}
	*s = append(*s, m)
}

func (s *samples) addStatusUp(up bool) {
	s.gauge("status_up", "1 if this scrape got the cluster's status, from which the other gauges come.", oneIf(up))
}

func (s *samples) addLatencies(l kv.Latencies) {
	for call, h := range map[string]kv.Histogram{"read": l.Reads, "write": l.Writes, "scan": l.Scans, "transaction": l.Transactions} {
		s.histogram("call", "Calls through this node; a read from memory counts as zero.", h, prometheus.Labels{"call": call})
	}
	s.histogram("sync", "Writing a batch to this node's log, and syncing it.", l.Syncs, nil)
	s.histogram("commit", "Log entries of the nests that this node keeps, from proposal to apply.", l.Commits, nil)
}

func (s *samples) addStats(st kv.Stats) {
	s.counter("reads", "Keys read through this node by gets and transactions.", float64(st.Reads))
	s.counter("local_reads", "Reads answered without crossing the network.", float64(st.LocalReads))
	s.counter("read_seconds", "Time spent on reads; those answered from memory count as zero.", st.ReadTime.Seconds())
	s.counter("writes", "Keys written through this node, in transactions too; refused writes do not count.", float64(st.Writes))
	s.counter("write_seconds", "Time spent on writes.", st.WriteTime.Seconds())
	s.counter("transactions", "Transactions through this node that succeeded.", float64(st.Transactions))
	s.counter("conflicts", "Runs of a transaction that met a conflict.", float64(st.Conflicts))
	s.counter("errors", "Calls through this node that the cluster could not serve.", float64(st.Errors))
	s.counter("slow_calls", "Calls through this node that were slow enough for the log.", float64(st.SlowCalls))
	s.counter("elections", "Elections that this node's replicas won, handovers included.", float64(st.Elections))
	for reason, n := range map[string]uint64{"busy": st.Refusals.Busy, "no_keeper": st.Refusals.NoKeeper, "no_space": st.Refusals.NoSpace} {
		s.add(prometheus.CounterValue, "refusals_total", "Requests of this node that a nest turned away.", float64(n), prometheus.Labels{"reason": reason})
	}
	s.counter("copies_taken", "Demand copies that this node took.", float64(st.CopiesTaken))
	s.counter("copies_dropped", "Demand copies that this node gave up.", float64(st.CopiesDropped))
	s.counter("moves_in", "Cells that moved to this node.", float64(st.MovesIn))
	s.counter("moves_out", "Cells that moved away from this node.", float64(st.MovesOut))
}

// addStatus adds the cluster as this node sees it, and the sizes of this node
// alone, so that a sum over all nodes' ports counts nothing twice.
func (s *samples) addStatus(status kv.Status) {
	s.gauge("floor", "The least number of members that should hold each cell.", float64(status.Floor))
	s.gauge("nests", "Nests in the cluster.", float64(status.Nests))
	s.gauge("nests_below_floor", "Nests with fewer live replicas than the floor.", float64(status.BelowFloor))
	s.gauge("nests_unavailable", "Nests with no quorum or no keeper.", float64(status.Unavailable))
	s.gauge("handovers", "Handovers of homes that are under way.", float64(len(status.Growth.Handovers)))
	s.gauge("keys_to_hand_over_ratio", "The share of all keys that is yet to change its home.", status.Growth.ToHandOver)
	s.gauge("problems", "Problems that the status lists.", float64(len(status.Problems)))
	states := map[kv.NodeState]float64{kv.NodeUp: 0, kv.NodeDown: 0, kv.NodeLeaving: 0}
	for _, n := range status.Nodes {
		states[n.State]++
		if n.Name != status.Self {
			continue
		}
		s.gauge("cells", "Floor copies that this node holds.", float64(n.Cells))
		s.gauge("copies", "Demand copies that this node holds.", float64(n.Copies))
		s.gauge("slots", "Slots in use: demand copies, and cells kept away from home.", float64(n.Slots))
		s.gauge("max_slots", "The most slots that this node may use.", float64(n.MaxSlots))
		s.gauge("ants", "Ants in this node's colony.", float64(n.Ants))
		s.gauge("food", "The greatest hunger that this node can feed.", n.Food)
		s.gauge("nests_held", "Nests of which this node has a replica.", float64(n.Nests))
		s.gauge("nests_kept", "Nests of which this node is the keeper.", float64(n.Keeps))
		s.gauge("live_bytes", "Bytes of live data on this node.", float64(n.LiveBytes))
		s.gauge("file_bytes", "Bytes that this node's files take.", float64(n.FileBytes))
	}
	for state, count := range states {
		s.add(prometheus.GaugeValue, "members", "Members of the cluster, by state.", count, prometheus.Labels{"state": string(state)})
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
