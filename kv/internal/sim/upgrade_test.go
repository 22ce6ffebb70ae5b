package sim

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// killedCluster has the directories n1 to n3 of a cluster of release fbb6fad, with 16 nests, whose
// processes got kill -9 under load. Each client counted up in one key after another, or in a pair
// of keys by transactions. acknowledged.json has the last count that was acknowledged for each key.
const killedCluster = "../../testdata/killed-fbb6fad/directories.zip"

// lockedActions returns what the locks in a stopped member's directory are for.
func lockedActions(dir string) (map[cell.Action]bool, error) {
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer s.Abort()
	const founded = 16
	actions, err := map[cell.Action]bool{}, cluster.Replay(dir, s, nest.Offline(founded), false)
	for _, table := range s.Tables()[:founded] {
		nest, failed := state.Load(table, founded)
		if err = errors.Join(err, failed); err != nil {
			return nil, err
		}
		for _, ops := range nest.Prepared() {
			actions[ops[0].Action] = true
		}
	}
	return actions, nil
}

func TestAKilledClusterOfTheFirstReleaseOpensWholeAndGrows(t *testing.T) {
	files, err := zip.OpenReader(killedCluster)
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	story.FakeTime(t, func(t *testing.T) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
		if locked, err := lockedActions(filepath.Join(dir, "n1")); err != nil || !locked[cell.Put] || !locked[cell.Leave] {
			t.Fatalf("the cluster was not killed in both a transaction and a move: %v (%v)", locked, err)
		}
		c := story.New(t, story.Options{Nodes: 3, Nests: 16, Dir: dir, Hooks: smallBatches})
		text, err := os.ReadFile(filepath.Join(dir, "acknowledged.json"))
		var acknowledged map[string]int
		c.Must(errors.Join(err, json.Unmarshal(text, &acknowledged)))
		wantAcknowledged(c, acknowledged)
		c.WantSound()
		startSteadyLoad(c, 1000).growTo(17)
		wantAcknowledged(c, acknowledged)
		c.WantSound()
	})
}

// wantAcknowledged allows each key one more write than was acknowledged, and a pair only together.
func wantAcknowledged(c *story.Cluster, acknowledged map[string]int) {
	c.T.Helper()
	found := map[string]int{}
	for row, err := range c.DB(c.Len()-1).Scan(c.Context(), kv.Range{End: "row/"}) {
		c.Must(err)
		found[row.Key], err = strconv.Atoi(string(row.Value))
		c.Must(err)
	}
	for key, count := range acknowledged {
		if found[key] != count && found[key] != count+1 {
			c.T.Errorf("%s is %d, and %d was acknowledged", key, found[key], count)
		}
	}
	for key := range found {
		if pair := key[:len(key)-1]; strings.HasPrefix(key, "pair/") && found[pair+"a"] != found[pair+"b"] {
			c.T.Errorf("%sa is %d, and %sb is %d", pair, found[pair+"a"], pair, found[pair+"b"])
		}
	}
}
