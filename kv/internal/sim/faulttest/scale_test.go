package faulttest

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// traffic counts the socket writes, and their bytes, of a whole cluster.
type traffic struct{ writes, bytes atomic.Int64 }

type countedConn struct {
	net.Conn
	*traffic
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	c.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

type countedListener struct {
	net.Listener
	*traffic
}

func (l countedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countedConn{conn, l.traffic}, err
}

// idleCost founds a cluster, uses it through every member, and returns what one of them then
// sends in a second.
func idleCost(t *testing.T, members int, then func(*story.Cluster)) (writes, bytes float64) {
	const settle, measure = 5 * time.Second, 5 * time.Second
	var sent traffic
	o := story.Options{Nodes: members, Config: func(_ int, c *kv.Config) {
		dial := c.DialContext
		c.Nests, c.Listener = 0, countedListener{c.Listener, &sent}
		c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return countedConn{conn, &sent}, nil
		}
	}}
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, o)
		seedKeys(c, 200*members)
		for i := range members {
			c.Put(c.DB(i), c.Name(i), "v")
			c.WantValue(c.DB((i+1)%members), c.Name(i), "v")
		}
		c.Eventually(func() error { return evenness(statusOf(c)) })
		c.Advance(settle)
		sent.writes.Store(0)
		sent.bytes.Store(0)
		c.Advance(measure)
		each := float64(members) * measure.Seconds()
		writes, bytes = float64(sent.writes.Load())/each, float64(sent.bytes.Load())/each
		then(c)
	})
	t.Logf("among %d, an idle member sends %.0f times and %.0f bytes a second", members, writes, bytes)
	return writes, bytes
}

// KV_IDLE_MEMBERS makes it larger.
func TestAnIdleMemberAmongManyCostsAtMostTwiceWhatItDoesAmongThree(t *testing.T) {
	fewWrites, fewBytes := idleCost(t, 3, func(*story.Cluster) {})
	writes, bytes := idleCost(t, sizeFrom(t, "KV_IDLE_MEMBERS", 16), func(c *story.Cluster) {
		// Connections that rest are as sound as ever, and a member that falls silent is still replaced.
		keeper := c.KeeperOf(seededKey(0))
		c.Isolate(keeper)
		for _, i := range []int{1, 5, 9} {
			c.WantValue(c.DB((keeper+i)%c.Len()), seededKey(0), seededKey(0))
		}
		c.Heal()
	})
	if writes > 2*fewWrites || bytes > 2*fewBytes {
		t.Error("that is too much")
	}
}
