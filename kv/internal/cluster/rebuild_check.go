package cluster

import "github.com/pogokv/pogokv/kv/internal/disk/store"

// checkTable reads every row of t, and compares a nest's records with its own counts.
func checkTable(t *store.Table) error {
	census := newCensus(t.Nest())
	if census == nil {
		return eachRow(t, func(store.Space, string, []byte) error { return nil })
	}
	if err := eachRow(t, census.Add); err != nil {
		return err
	}
	return census.Check()
}
