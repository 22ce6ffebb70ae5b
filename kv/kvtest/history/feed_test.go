package history

import "testing"

func TestAFeedMustHaveExactlyTheAcknowledgedWrites(t *testing.T) {
	ops := []Op{
		{Kind: Put, Cell: Cell{Value: 1, Version: 10}, Outcome: Done},
		{Kind: Put, Cell: Cell{Value: 2}, Outcome: Refused},
		{Kind: Put, Cell: Cell{Value: 3}, Outcome: Unknown, Conditional: true, IfVersion: 10},
		{Kind: Delete, Outcome: Done, Found: true},
	}
	first, refused, unknown, deleted := Change{"k", 1, 10}, Change{"k", 2, 11}, Change{"k", 3, 12}, Change{"k", 0, 13}
	for name, c := range map[string]struct {
		feed  []Change
		sound bool
	}{
		"exact":                {[]Change{first, deleted}, true},
		"with an unknown put":  {[]Change{first, unknown, deleted}, true},
		"without a put":        {[]Change{deleted}, false},
		"without a delete":     {[]Change{first}, false},
		"with a put twice":     {[]Change{first, first, deleted}, false},
		"with a delete twice":  {[]Change{first, deleted, deleted}, false},
		"with a refused put":   {[]Change{first, refused, deleted}, false},
		"out of order":         {[]Change{first, deleted, unknown}, false},
		"with another version": {[]Change{{"k", 1, 9}, deleted}, false},
	} {
		h := History{Ops: map[string][]Op{"k": ops}, Feed: c.feed, FeedIsWhole: true}
		if found := h.checkFeed(); (found == nil) != c.sound {
			t.Errorf("%s: %v", name, found)
		}
	}
}
