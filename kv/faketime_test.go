package kv_test

import (
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// memoryCluster is kvtest.New for a test within story.FakeTime.
func memoryCluster(t *testing.T, o kvtest.Options) *kvtest.Cluster {
	t.Helper()
	o.Memory = kvtest.NewMemoryNetwork(max(o.RTT, time.Millisecond))
	return kvtest.New(t, o)
}

// eagerMemoryCluster is eagerCluster for a test within story.FakeTime.
func eagerMemoryCluster(t *testing.T, nodes int, configure func(*kv.Config)) *kvtest.Cluster {
	t.Helper()
	return memoryCluster(t, eagerOptions(nodes, configure, 0))
}

// dialMembers returns a thin client on the network of c.
func dialMembers(t *testing.T, c *kvtest.Cluster, addrs ...string) *kv.DB {
	t.Helper()
	return dialCluster(t, c, kv.DialConfig{Addrs: addrs})
}

func dialCluster(t *testing.T, c *kvtest.Cluster, cfg kv.DialConfig) *kv.DB {
	t.Helper()
	db, err := c.Dial(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}
