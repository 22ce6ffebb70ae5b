package kv_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const ledgerAccounts, ledgerBalance = 24, 100

func ledgerKey(i int) string { return "account/" + strconv.Itoa(i) }

func openLedger(t *testing.T, db *kv.DB) {
	t.Helper()
	for i := range ledgerAccounts {
		put(t, db, ledgerKey(i), strconv.Itoa(ledgerBalance))
	}
}

// shuffleLedger makes transfers from every node. Each favours a few accounts, and
// changes which from time to time, so that cells keep moving.
func shuffleLedger(t *testing.T, c *kvtest.Cluster) (stop func()) {
	return shuffleLedgerUntil(context.Background(), t, c)
}

// shuffleLedgerUntil takes no error amiss once doom has ended.
func shuffleLedgerUntil(doom context.Context, t *testing.T, c *kvtest.Cluster) (stop func()) {
	var stops []func()
	for i := range c.Len() {
		db, random := c.DB(i), rand.New(rand.NewPCG(1, uint64(i)))
		stops = append(stops, background(t, func(ctx context.Context, n int) error {
			first := (i + n/40) % c.Len() * ledgerAccounts / c.Len()
			from, to := first+random.IntN(2), first+2+random.IntN(2)
			if n%4 == 0 {
				to = (from + 1 + random.IntN(ledgerAccounts-1)) % ledgerAccounts
			}
			err := db.Update(ctx, func(tx *kv.Tx) error {
				return errors.Join(adjustLedger(tx, from, -1), adjustLedger(tx, to, +1))
			})
			if err != nil && doom.Err() != nil {
				time.Sleep(50 * time.Millisecond)
				return nil
			}
			return tolerated(err)
		}))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// tolerated drops the errors that a write may meet while keepers change.
func tolerated(err error) error {
	if errors.Is(err, kv.ErrConflict) || errors.Is(err, kv.ErrUnknownOutcome) {
		return nil
	}
	return err
}

func adjustLedger(tx *kv.Tx, account, by int) error {
	c, err := tx.Get(ledgerKey(account))
	if err != nil {
		return err
	}
	balance, err := strconv.Atoi(string(c.Value))
	return errors.Join(err, tx.Put(c.Key, []byte(strconv.Itoa(balance+by))))
}

func wantLedgerWhole(t *testing.T, db *kv.DB) {
	t.Helper()
	accounts, total := 0, 0
	for c, err := range db.Scan(t.Context(), kv.Prefix("account/")) {
		must(t, err)
		balance, err := strconv.Atoi(string(c.Value))
		must(t, err)
		accounts, total = accounts+1, total+balance
	}
	if accounts != ledgerAccounts || total != ledgerAccounts*ledgerBalance {
		t.Fatalf("%d accounts hold %d", accounts, total)
	}
}

func movesSoFar(c *kvtest.Cluster) (moves uint64) {
	for i := range c.Len() {
		moves += c.DB(i).Stats().MovesIn
	}
	return moves
}

func statusFrom(t *testing.T, db *kv.DB) kv.Status {
	t.Helper()
	s, err := db.Status(t.Context())
	must(t, err)
	return s
}

// awaitHealthy waits until every nest has just the floor, on that many members.
func awaitHealthy(t *testing.T, db *kv.DB, members, floor int) {
	t.Helper()
	eventually(t, func() error {
		s, votes := statusFrom(t, db), 0
		for _, n := range s.Nodes {
			votes += n.Nests
		}
		if len(s.Nodes) != members || s.Floor != floor || votes != floor*s.Nests || len(s.Problems) > 0 {
			return fmt.Errorf("%d members, floor %d, %d votes: %q", len(s.Nodes), s.Floor, votes, s.Problems)
		}
		return nil
	})
}

func wantClean(t *testing.T, db *kv.DB) kv.CheckReport {
	t.Helper()
	report, err := db.Check(t.Context())
	if err != nil || len(report.Problems) > 0 {
		t.Fatalf("check: %+v, %v", report, err)
	}
	return report
}

func wantDirClean(t *testing.T, dir string) kv.CheckReport {
	t.Helper()
	report, err := kv.CheckDir(t.Context(), dir)
	if err != nil || len(report.Problems) > 0 {
		t.Fatalf("check of %s: %+v, %v", dir, report, err)
	}
	return report
}

func mentions(problems []string, text string) bool {
	return slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, text) })
}

func wantMention(t *testing.T, problems []string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !mentions(problems, text) {
			t.Fatalf("no problem mentions %q: %q", text, problems)
		}
	}
}

// eachEntry calls fn for dir and all that is in it, except what vanishes meanwhile.
func eachEntry(t *testing.T, dir string, fn func(path string, info fs.FileInfo)) {
	t.Helper()
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fn(path, info)
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	}))
}
