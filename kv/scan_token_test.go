package kv_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestATokenScansAllItsPrefixesAtOneMoment(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, story.Options{
		Nodes: 1, Nests: 2,
		Config: func(_ int, c *kv.Config) { c.Secret = secret },
		Hooks:  func(_ int, h *kvtest.Hooks) { h.PageRows = 3 },
	}, func(c *story.Cluster) {
		t, ctx := c.T, c.Context()
		token, err := c.DB(0).CreateToken(ctx, "app", kv.ReadOnly, "b/", "d/")
		c.Must(err)
		visitor, err := kv.Open(ctx, kv.Config{Visitor: true, Join: c.Addrs(), Token: token, DialContext: c.Network.Dialer("visitor")})
		c.Must(err)
		defer visitor.Close()
		var want []string
		for _, prefix := range []string{"a/", "b/", "c/", "d/", "e/"} {
			for i := range 9 {
				if c.Put(c.DB(0), fmt.Sprint(prefix, i), "v"); prefix == "b/" || prefix == "d/" {
					want = append(want, fmt.Sprint(prefix, i))
				}
			}
		}
		backward := slices.Clone(want)
		slices.Reverse(backward)
		for _, db := range []*kv.DB{visitor, c.Client("client", kv.DialConfig{Token: token})} {
			var got []string
			for cell, err := range db.Scan(ctx, kv.Range{}) {
				c.Must(errors.Join(err, c.DB(0).Delete(ctx, "d/8")))
				got = append(got, cell.Key)
			}
			c.Put(c.DB(0), "d/8", "v")
			if n, err := db.Count(ctx, kv.Range{}); !slices.Equal(got, want) || n != len(want) || err != nil {
				t.Errorf("the scan has %q, and Count = %d, %v", got, n, err)
			}
			for _, opts := range [][]kv.ScanOption{{kv.Reverse()}, {kv.Reverse(), kv.NoSnapshot()}} {
				if got := keysOf(scan(t, db, kv.Range{}, opts...)); !slices.Equal(got, backward) {
					t.Errorf("in reverse it has %q", got)
				}
			}
		}
	})
}
