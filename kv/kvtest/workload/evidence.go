package workload

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/kvtest/history"
)

const maxPictures = 5

// LeaveEvidence writes the story, the history, and pictures of the first keys
// with violations.
func (j *Journal) LeaveEvidence(dir string, violations []history.Violation) error {
	var keys []string
	for _, v := range violations {
		j.story = append(j.story, "violation: "+v.String()+"\n")
		if j.history.Ops[v.Key] != nil && len(keys) < maxPictures && !slices.Contains(keys, v.Key) {
			keys = append(keys, v.Key)
		}
	}
	errs := []error{
		os.WriteFile(filepath.Join(dir, "story.txt"), []byte(strings.Join(j.story, "")), 0o600),
		writeFile(filepath.Join(dir, "history.jsonl"), j.writeHistory),
	}
	for _, key := range keys {
		errs = append(errs, writeFile(filepath.Join(dir, strings.ReplaceAll(key, "/", "-")+".html"), func(w io.Writer) error {
			return j.history.Draw(w, key, Patience/6)
		}))
	}
	return errors.Join(errs...)
}

func (j *Journal) writeHistory(w io.Writer) (err error) {
	type line struct {
		Key string `json:"key,omitempty"`
		*history.Op
		Scan     *history.Scan     `json:"scan,omitempty"`
		Watch    int               `json:"watch,omitempty"`
		Sighting *history.Sighting `json:"sighting,omitempty"`
		Transfer *history.Transfer `json:"transfer,omitempty"`
		Change   *history.Change   `json:"change,omitempty"`
		Audit    *history.Audit    `json:"audit,omitempty"`
		Mark     *history.Mark     `json:"mark,omitempty"`
		Snapshot *history.Snapshot `json:"snapshot,omitempty"`
	}
	h, encoder := &j.history, json.NewEncoder(w)
	write := func(l line) {
		if err == nil {
			err = encoder.Encode(l)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(h.Ops)) {
		for _, op := range h.Ops[key] {
			write(line{Key: key, Op: &op})
		}
	}
	for _, s := range h.Scans {
		write(line{Scan: &s})
	}
	for i, watch := range h.Watches {
		for _, s := range watch {
			write(line{Watch: i + 1, Sighting: &s})
		}
	}
	for _, t := range h.Transfers {
		write(line{Transfer: &t})
	}
	for _, c := range h.Feed {
		write(line{Change: &c})
	}
	for _, a := range h.Audits {
		write(line{Audit: &a})
	}
	for _, m := range h.Marks {
		write(line{Mark: &m})
	}
	for _, s := range h.Snapshots {
		write(line{Snapshot: &s})
	}
	return err
}

func writeFile(path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	return errors.Join(fill(w), w.Flush(), f.Close())
}
