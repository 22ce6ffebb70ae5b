package budget

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

func TestWaitersAreServedInOrderWhateverTheirSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, sizes := NewPool(100), []int{500, 100, 300, 100}
		p.TryTake(100)
		served := make(chan int, len(sizes))
		for i, size := range sizes {
			go func() {
				if p.Take(t.Context(), t.Context(), size) == nil {
					served <- i
					p.Give(size)
				}
			}()
			synctest.Wait()
		}
		if p.TryTake(1) {
			t.Fatal("a newcomer passed those that wait")
		}
		p.Give(100)
		if order := []int{<-served, <-served, <-served, <-served}; !slices.IsSorted(order) {
			t.Fatalf("served in the order %v", order)
		}
		if synctest.Wait(); p.Used() != 0 {
			t.Fatalf("%d bytes were not given back", p.Used())
		}
	})
}

func TestAWaiterIsRefusedAfterHalfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := NewPool(1), time.Now()
		p.TryTake(1)
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		err := p.Take(ctx, t.Context(), 1)
		if p.Give(1); !errors.Is(err, fault.ErrUnavailable) || time.Since(start) != 2*time.Second || p.Used() != 0 {
			t.Fatalf("after %v, with %d bytes in use: %v", time.Since(start), p.Used(), err)
		}
	})
}

func TestHoldsThatAllNeedMoreFinishOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, used := NewPool(100), make(chan int)
		for range 4 {
			h := p.NewHold(nil)
			h.Set(25)
			go func() {
				time.Sleep(time.Second)
				if err := errors.Join(h.Resize(t.Context(), 100), h.Resize(t.Context(), 200)); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second)
				used <- p.Used()
				h.Set(0)
			}()
		}
		for range 4 {
			if n := <-used; n > 400 {
				t.Errorf("%d bytes were in use", n)
			}
		}
	})
}

func TestOnlyASlowClientIsEvictedAndOnlyWhenOthersWait(t *testing.T) {
	for _, c := range []struct {
		name           string
		bytesPerSecond int
		evicted        bool
	}{{"trickle", 100, true}, {"steady", 2 * minRate, false}} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := NewPool(100)
				client, evict := context.WithCancel(t.Context())
				h := p.NewHold(evict)
				h.Set(100)
				go func() {
					defer h.Set(0)
					for client.Err() == nil {
						h.AwaitClient()
						time.Sleep(time.Second)
						h.ClientMoved(c.bytesPerSecond)
					}
				}()
				if time.Sleep(time.Minute); client.Err() != nil {
					t.Error("evicted though nobody needed the memory")
				}
				if err := p.Take(t.Context(), t.Context(), 1); (err == nil) != c.evicted {
					t.Errorf("the next caller got %v", err)
				}
				evict()
				time.Sleep(time.Second)
			})
		})
	}
}
