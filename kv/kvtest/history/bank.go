package history

import "time"

// A Transfer is a transaction that moves money between two accounts, and adds
// one to a count that only its teller writes.
type Transfer struct {
	Teller  int     `json:"teller"`
	Outcome Outcome `json:"outcome"`
	Count   int64   `json:"count"` // What it wrote there, if it is Done.
}

// An Audit is every account's balance, as one View or Scan read them.
type Audit struct {
	Via      string        `json:"via"`
	At       time.Duration `json:"at"`
	Balances []int64       `json:"balances"`
}

func (h *History) checkAudits() []Violation {
	for _, a := range h.Audits {
		var sum int64
		for _, balance := range a.Balances {
			sum += balance
		}
		if sum != h.Total {
			return violation("total", "", "at %v an audit via %s found %d, not %d: %v", a.At, a.Via, sum, h.Total, a.Balances)
		}
	}
	return nil
}

// checkTransfers requires each teller's count to include every transfer that was
// acknowledged, none that was refused, and each of the rest at most once.
func (h *History) checkTransfers() []Violation {
	counts, doubts := map[int]int64{}, map[int]int64{}
	for _, t := range h.Transfers {
		least := counts[t.Teller] + 1
		switch {
		case t.Outcome == Unknown:
			doubts[t.Teller]++
		case t.Outcome != Done:
		case t.Count < least:
			return violation("lost write", "", "teller %d counted %d transfers, of which %d were acknowledged", t.Teller, t.Count, least)
		case t.Count > least+doubts[t.Teller]:
			return violation("refused write applied", "", "teller %d counted %d transfers, of which at most %d can have happened",
				t.Teller, t.Count, least+doubts[t.Teller])
		default:
			counts[t.Teller], doubts[t.Teller] = t.Count, 0
		}
	}
	return nil
}
