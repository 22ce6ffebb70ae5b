package workload

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

const accounts, openingBalance = 10, 100

func init() { register("bank", startBank) }

// startBank has tellers move money between accounts, and auditors add it up. At
// the end one more transfer in each teller's name looks at that teller's count.
func startBank(ctx context.Context, l *Load) (func(context.Context) error, error) {
	if err := openAccounts(ctx, l.options.Endpoints()[0].DB); err != nil {
		return nil, err
	}
	tellers := l.spawn(2, (*client).tell)
	l.spawn(2, (*client).audit)
	return l.atEveryEndpoint(func(c *client, ctx context.Context) error {
		for _, teller := range tellers {
			if err := c.transfer(ctx, teller, 0, 1); err != nil {
				return err
			}
		}
		return c.view(ctx)
	}), nil
}

func accountKey(i int) string { return fmt.Sprintf("account/%d", i) }

func openAccounts(ctx context.Context, db *kv.DB) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var ops []kv.Op
	for i := range accounts {
		ops = append(ops, kv.PutOp(accountKey(i), []byte(strconv.Itoa(openingBalance))))
	}
	_, err := db.Batch(ctx, ops)
	return err
}

// readNumbers reads keys, of which an absent one counts as zero.
func readNumbers(tx *kv.Tx, keys []string) ([]int64, error) {
	cells, err := tx.GetMany(keys)
	numbers := make([]int64, len(keys))
	for i := 0; i < len(cells) && err == nil; i++ {
		if cells[i].Version != 0 {
			numbers[i], err = strconv.ParseInt(string(cells[i].Value), 10, 64)
		}
	}
	return numbers, err
}

// tell is a burst of transfers, most of them out of one account.
func (c *client) tell(ctx context.Context) {
	from := c.IntN(accounts)
	c.repeat(ctx, 60*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
		_ = c.transfer(ctx, c.id, from, (from+1+c.IntN(accounts-1))%accounts) // It is in the journal.
	})
}

// transfer moves money in a teller's name. An account that it empties is deleted,
// so that absent keys take part in transactions too.
func (c *client) transfer(ctx context.Context, teller, from, to int) error {
	keys := []string{accountKey(from), accountKey(to), fmt.Sprintf("teller/%d", teller)}
	wanted, t := 1+c.Int64N(openingBalance/5), history.Transfer{Teller: teller}
	if c.IntN(2) == 0 {
		keys[0], keys[1] = keys[1], keys[0]
	}
	err := c.endpoint.DB.Update(ctx, func(tx *kv.Tx) error {
		held, err := readNumbers(tx, keys)
		amount := min(wanted, held[0])
		t.Count = held[2] + 1
		for i, n := range []int64{held[0] - amount, held[1] + amount, t.Count} {
			switch {
			case err != nil:
			case n == 0:
				err = tx.Delete(keys[i])
			default:
				err = tx.Put(keys[i], strconv.AppendInt(nil, n, 10))
			}
		}
		return err
	})
	t.Outcome = c.journal.writeOutcome(ctx, err)
	c.journal.record(func(h *history.History) { h.Transfers = append(h.Transfers, t) })
	return err
}

func (c *client) audit(ctx context.Context) {
	c.repeat(ctx, 200*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
		_ = c.view(ctx) // It is in the journal.
	})
}

func (c *client) view(ctx context.Context) error {
	keys := make([]string, accounts)
	for i := range keys {
		keys[i] = accountKey(i)
	}
	a := history.Audit{Via: c.endpoint.Name, At: c.journal.now()}
	err := c.endpoint.DB.View(ctx, func(tx *kv.Tx) (err error) {
		a.Balances, err = readNumbers(tx, keys)
		return err
	})
	if c.journal.outcome(1, err) == history.Done {
		c.journal.record(func(h *history.History) { h.Audits = append(h.Audits, a) })
	}
	return err
}
