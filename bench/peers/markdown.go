package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// writeMarkdown writes a table for each contest. Each figure of each form of PogoKV has a
// line, on which every peer has two columns: its own figure, and PogoKV's divided by that.
func (t table) writeMarkdown(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s. Figures are the median and range of the rounds: %d, on %s.\n", t.Title, t.Rounds, t.Machine)
	for _, work := range distinct(t.Rows, func(r row) string { return r.Work }) {
		fmt.Fprintf(&text, "\n**%s.**\n\n", work)
		writeContest(&text, slices.DeleteFunc(slices.Clone(t.Rows), func(r row) bool { return r.Work != work }))
	}
	fmt.Fprintf(&text, "\n%s\n", strings.Join(t.Notes, "\n"))
	for _, note := range t.footnotes() {
		fmt.Fprintf(&text, "\n\\%s\n", note)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func writeContest(text *strings.Builder, rows []row) {
	line := func(cells []string) { fmt.Fprintf(text, "| %s |\n", strings.Join(cells, " | ")) }
	ours := func(r row) bool { return strings.HasPrefix(r.Store, "PogoKV") || r.Store == rows[0].Store }
	peers := distinct(slices.DeleteFunc(slices.Clone(rows), ours), row.label)
	header := []string{"work", "PogoKV"}
	for _, peer := range peers {
		header = append(header, strings.ReplaceAll(peer, "*", `\*`), "times that")
	}
	line(header)
	line(slices.Repeat([]string{"---"}, len(header)))
	shown := map[string]bool{} // The figures for which the peers' have been written.
	for _, store := range distinct(rows, func(r row) string { return r.Store }) {
		for _, r := range rows {
			anyFailed := slices.ContainsFunc(rows, func(o row) bool { return o.Figure == failedCalls && slices.Max(o.Values) > 0 })
			if r.Store != store || !ours(r) || r.Figure == failedCalls && !anyFailed {
				continue
			}
			cells := []string{r.Figure, r.spread()}
			if form := strings.TrimPrefix(strings.TrimPrefix(store, "PogoKV"), ", "); form != "" {
				cells[0] += " (" + form + ")"
			}
			for _, peer := range peers {
				theirs, ratio := "", ""
				if i := slices.IndexFunc(rows, func(o row) bool { return o.label() == peer && o.Figure == r.Figure }); i >= 0 {
					if !shown[r.Figure] {
						theirs = rows[i].spread()
					}
					if rows[i].Median > 0 {
						ratio = fmt.Sprintf("%.3g", r.Median/rows[i].Median)
					}
				}
				cells = append(cells, theirs, ratio)
			}
			shown[r.Figure] = true
			line(cells)
		}
	}
}

// spread is the median, and the range if there were several rounds.
func (r row) spread() string {
	if len(r.Values) == 1 {
		return r.Unit.format(r.Median)
	}
	return fmt.Sprintf("%s (%s to %s)", r.Unit.format(r.Median), r.Unit.format(slices.Min(r.Values)), r.Unit.format(slices.Max(r.Values)))
}

// distinct returns the names of the items, each once, in the order in which they first come.
func distinct[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		if !slices.Contains(names, name(item)) {
			names = append(names, name(item))
		}
	}
	return names
}
