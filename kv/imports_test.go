package kv_test

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/pogokv/pogokv/"

// internals says what each folder of kv/internal is for.
var internals = map[string]string{
	"base":    "the nouns and small tools that all the others share",
	"disk":    "files: the file system, the write-ahead log, and the store over bbolt",
	"replica": "all Raft groups of a node, on etcd's library",
	"lease":   "leases from both sides, and the cache that they guard",
	"rpc":     "the messages between nodes, and the thin client with its server",
	"cluster": "identity, joining, gossip, the registry and the floor enforcer",
	"nest":    "the keeper, and the replicated state that it serves",
	"route":   "from a key to its nest and keeper, with every retry",
	"txn":     "two-phase commit, for transactions and moves",
	"balance": "measures demand, and acts on placement's advice",
	"watch":   "subscriptions to changes: watches and feeds",
	"node":    "puts the parts together, and takes them apart",
	"admin":   "backup, check, recovery and health",
	"sim":     "whole clusters under fake time and faults",
}

// layers lists our packages from the bottom up; those that start with "./" are
// in kv/internal. A package imports only those of earlier layers. An entry also
// stands for the packages below it that have none of their own.
var layers = [][]string{
	{"placement", "wire"},
	{"./base/clock", "./base/codec", "./base/ident", "./base/latency", "./base/workers", "./disk/vfs"},
	{"./base/fault", "./base/hooks", "./base/once"},
	{"./base/cell", "./base/guard", "./base/retry", "./disk/wal", "./balance/ants"},
	{"./base/budget", "./base/change", "./base/rights"},
	{"./disk/store"},
	{"./replica", "./nest/state", "./lease", "./lease/hot"},
	{"./cluster/registry", "./rpc/msg"},
	{"./cluster/floor"},
	{"./cluster", "./nest", "./lease/holder", "./rpc/front"},
	{"./route"},
	{"./txn", "./balance/swarm", "./watch"},
	{"./node"},
	{"./admin/health", "./admin/reconcile"},
	{"./admin/audit", "./admin/backup"},
	{"kv"},
	{"./sim/memnet", "kv/kvtest/history"},
	{"kv/kvtest/workload"},
	{"kv/kvtest", "kv/redis", "kv/web", "kv/example"},
	{"bench", "kv/kvtest/story"},
	{"cli", "./sim"},
}

// layerOf finds the entry for a package, or for the folder that it is in.
func layerOf(pkg string) (layer int, entry string) {
	layer = -1
	for i, entries := range layers {
		for _, e := range entries {
			e = strings.Replace(e, "./", "kv/internal/", 1)
			if (pkg == e || e != "kv" && strings.HasPrefix(pkg, e+"/")) && len(e) > len(entry) {
				layer, entry = i, e
			}
		}
	}
	return layer, entry
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	must(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestEveryInternalFolderIsDescribed(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir("internal")
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if described := slices.Sorted(maps.Keys(internals)); !slices.Equal(names, described) {
		t.Errorf("kv/internal has %v, and the described folders are %v", names, described)
	}
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		layer, entry := layerOf(pkg)
		if layer < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, path := range paths[1:] {
			imported, ours := strings.CutPrefix(path, module)
			if l, e := layerOf(imported); ours && e != entry && l >= layer {
				t.Errorf("%s imports %s", pkg, imported)
			}
			if pkg == "placement" && slices.Contains([]string{"os", "net", "io", "sync"}, path) {
				t.Errorf("placement is pure, and imports %s", path)
			}
		}
	}
}

func TestEmbeddingLinksLittle(t *testing.T) {
	t.Parallel()
	modules := map[string]bool{}
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{with .Module}}{{.Path}}{{end}}`, ".") {
		pkg, from, _ := strings.Cut(line, " ")
		if from != "" {
			modules[from] = true
		}
		if pkg == "net/http" || pkg == "testing" {
			t.Errorf("kv links %s", pkg)
		}
	}
	if len(modules) > 10 {
		t.Errorf("kv links %v", modules)
	}
}
