package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

var globe = kvtest.Regions{Count: 3, Between: 100 * time.Millisecond, Within: time.Millisecond}

// A world is nine nodes in three regions. Node i is in region i%3.
type world struct{ *story.Cluster }

func inRegions(t *testing.T, goal kv.Survival, tell func(w world)) {
	story.FakeTime(t, func(t *testing.T) {
		w := world{story.New(t, story.Options{Nodes: 9, Nests: 9, Network: kvtest.NewPairedNetwork(globe.RTT), Config: func(i int, c *kv.Config) {
			if c.ReplaceAfter = 5 * time.Second; i >= 0 {
				c.Zone = globe.Zone(i)
			}
		}})}
		w.survive(goal)
		tell(w)
		w.WantSound()
	})
}

func (w world) survive(goal kv.Survival) {
	w.T.Helper()
	w.Must(w.DB(0).SetSurvival(w.Context(), goal))
	w.awaitSurvives(goal)
}

// awaitSurvives waits until all is in place, and the cluster survives just that loss.
func (w world) awaitSurvives(loss kv.Survival) {
	w.T.Helper()
	w.Eventually(func() error {
		s, err := w.DB(0).Status(w.Context())
		if err == nil && (s.Survives != loss || s.Misplaced > 0 || s.Unavailable > 0) {
			w.Advance(time.Second)
			err = fmt.Errorf("it survives %s with %d nests misplaced: %q", s.Survives, s.Misplaced, s.Problems)
		}
		return err
	})
}

// lose cuts the power of nodes, and tells their peers nothing.
func (w world) lose(nodes ...int) {
	var hosts []string
	for _, i := range nodes {
		hosts = append(hosts, w.Name(i))
	}
	w.Network.Impair(memnet.Across(hosts...), memnet.Condition{Cut: true})
	for _, i := range nodes {
		w.CutPower(i)
		w.Kill(i)
	}
}

func (w world) bringBack(nodes ...int) {
	w.Heal()
	w.Must(w.Restart(w.Context(), nodes...))
}

func (w world) regionOf(key string) int { return globe.Of(w.KeeperOf(key)) }

// keysAt stores n new keys whose homes are in a region.
func (w world) keysAt(region int, prefix string, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		key := fmt.Sprint(prefix, i)
		if w.Put(w.DB(0), key, key); w.regionOf(key) == region {
			keys = append(keys, key)
		}
	}
	return keys
}

func (w world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.T.Context(), d)
	w.T.Cleanup(cancel)
	return ctx
}

func TestWritesTakeTheTimeOfALANOnceCellsAreInTheirRegion(t *testing.T) {
	const keysPerRegion, clientsPerNode = 60, 2
	inRegions(t, kv.SurviveZone, func(w world) {
		var mu sync.Mutex
		var puts []time.Duration
		var clients sync.WaitGroup
		start := time.Now()
		for i := range 9 * clientsPerNode {
			clients.Go(func() {
				node, dice := i%9, rand.New(rand.NewPCG(1, uint64(i)))
				for ; time.Since(start) < 70*time.Second; time.Sleep(time.Duration(dice.IntN(400)) * time.Millisecond) {
					region := globe.Of(node)
					if dice.IntN(10) == 0 {
						region = (region + 1 + dice.IntN(2)) % 3
					}
					key, began := fmt.Sprintf("%d/%d", region, dice.IntN(keysPerRegion)), time.Now()
					var err error
					if dice.IntN(2) == 0 {
						_, err = w.DB(node).Get(w.T.Context(), key)
					} else if _, err = w.DB(node).Put(w.T.Context(), key, []byte("v")); began.Sub(start) > time.Minute {
						mu.Lock()
						puts = append(puts, time.Since(began))
						mu.Unlock()
					}
					if err != nil && !errors.Is(err, kv.ErrNotFound) {
						w.T.Error(err)
						return
					}
				}
			})
		}
		clients.Wait()
		slices.Sort(puts)
		fast, _ := slices.BinarySearch(puts, globe.Between/10)
		w.T.Logf("of %d puts, %d took under a tenth of a round trip; the median is %v", len(puts), fast, puts[len(puts)/2])
		if 4*fast < 3*len(puts) {
			w.T.Error("with 90% locality, three quarters should")
		}
	})
}

func TestOtherRegionsGoOnWhileARegionIsLostAndAllReturnsWithIt(t *testing.T) {
	inRegions(t, kv.SurviveZone, func(w world) {
		keys, own := w.keysAt(2, "k", 7), w.keysAt(0, "own", 1)[0]
		guests, stranded, neverWritten := keys[:5], keys[5], keys[6]
		w.Must(w.DB(0).Delete(w.Context(), neverWritten))
		// No node of region 0 writes a guest twice in a row, or more than the others do.
		for _, key := range guests {
			for i := 0; i < 3 || w.regionOf(key) != 0; i++ {
				if w.Put(w.DB(3*(i%3)), key, key); i > 30 {
					w.T.Fatalf("%s stays in its home's region", key)
				}
			}
		}
		w.Advance(time.Second)
		for _, i := range []int{0, 3, 6} {
			began := time.Now()
			if w.Put(w.DB(i), guests[0], guests[0]); time.Since(began) > globe.Between/10 {
				w.T.Errorf("a put through %s took %v", w.Name(i), time.Since(began))
			}
		}

		w.lose(2, 5, 8)
		w.Advance(3 * time.Second)
		// Node 1 has never used these keys, so each kind of call has to search.
		far := w.DB(1)
		w.WantValue(far, guests[0], guests[0])
		w.Put(far, guests[1], "put")
		w.Must(far.Update(w.Context(), func(tx *kv.Tx) error { return errors.Join(tx.Put(guests[2], []byte("tx")), tx.Put(own, []byte("tx"))) }))
		_, err := far.Where(w.Context(), guests[3])
		w.Must(err)
		w.Must(far.Delete(w.Context(), guests[4]))
		w.WantGetError(w.DB(4), guests[4], kv.ErrNotFound)
		for _, key := range []string{stranded, neverWritten} {
			if _, err := far.Get(w.within(5*time.Second), key); !errors.Is(err, kv.ErrUnavailable) {
				w.T.Errorf("reading %s, which only its lost home knows about: %v", key, err)
			}
			if _, err := far.Put(w.within(5*time.Second), key, nil); !errors.Is(err, kv.ErrUnavailable) {
				w.T.Errorf("writing %s: %v", key, err)
			}
		}
		w.Must(w.Stop(4))
		w.Must(w.Restart(w.Context(), 4))
		w.WantValue(w.DB(4), guests[1], "put")
		w.WantValue(w.Visitor("visitor"), guests[2], "tx")
		if s, err := far.Status(w.Context()); err != nil || s.Survives != kv.SurviveNothing || s.Unavailable != 3 {
			w.T.Errorf("it survives %q with %d nests unavailable: %v", s.Survives, s.Unavailable, err)
		}

		w.bringBack(2, 5, 8)
		w.awaitSurvives(kv.SurviveZone)
		for key, want := range map[string]string{stranded: stranded, guests[1]: "put", guests[2]: "tx", own: "tx"} {
			w.WantValue(w.DB(2), key, want)
		}
		w.WantGetError(w.DB(2), guests[4], kv.ErrNotFound)
		w.WantGetError(w.DB(2), neverWritten, kv.ErrNotFound)
	})
}

func TestLosingWhatTheGoalAllowsStopsNothingForLong(t *testing.T) {
	for goal, lost := range map[kv.Survival][]int{kv.SurviveZone: {4}, kv.SurviveRegion: {1, 4, 7}} {
		t.Run(string(goal), func(t *testing.T) {
			inRegions(t, goal, func(w world) {
				var ops []kv.Op
				var keys []string
				for i := range int64(100) {
					ops, keys = append(ops, kv.PutOp(row(i), []byte("v"))), append(keys, row(i))
				}
				_, err := w.DB(0).Batch(w.Context(), ops)
				w.Must(err)
				w.lose(lost...)
				ctx := w.within(6 * time.Second)
				cells, err := w.DB(2).GetMany(ctx, keys)
				w.Must(err)
				if len(cells) != len(keys) || slices.ContainsFunc(cells, func(c kv.Cell) bool { return string(c.Value) != "v" }) {
					w.T.Errorf("after the loss: %v", cells)
				}
				_, err = w.DB(2).Batch(ctx, ops)
				w.Must(err)

				w.awaitSurvives(kv.SurviveZone) // The replicas are rebuilt, on borrowed voters if need be.
				w.bringBack(lost...)
				w.awaitSurvives(goal)
				for _, key := range keys[:20] {
					regions := map[int]bool{}
					for _, name := range w.Where(key).Floor {
						regions[globe.Of(w.Index(name))] = true
					}
					if want := map[kv.Survival]int{kv.SurviveZone: 1, kv.SurviveRegion: 3}[goal]; len(regions) != want {
						w.T.Fatalf("%s is in %d regions", key, len(regions))
					}
				}
			})
		})
	}
}

// All the workload's checks hold while the goal changes, and a region is lost at a different point each time.
func TestChangingTheGoalUnderLoadLosesNothing(t *testing.T) {
	shape := shape{Seed: 1, Nodes: 9, Nests: 9, Regions: 3, Lease: time.Second, MaxDelay: time.Millisecond, MaxCells: 100, Registers: 12}
	run(t, shape, t.TempDir(), func(s *schedule, ctx context.Context) error {
		l := &lane{schedule: s, Dice: workload.NewDice(shape.Seed, firstLaneStream)}
		for i, goal := range []kv.Survival{kv.SurviveZone, kv.SurviveRegion, kv.SurviveZone} {
			if err := l.order(ctx, func(ctx context.Context, db *kv.DB) error { return db.SetSurvival(ctx, goal) }); err != nil {
				return workload.Blame("goal", err)
			}
			time.Sleep(time.Duration(i+1) * 700 * time.Millisecond)
			if err := l.loseRegion(ctx); err != nil {
				return workload.Blame("region", err)
			}
		}
		return nil
	})
}
