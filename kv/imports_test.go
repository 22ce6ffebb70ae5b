package kv_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/pogokv/pogokv/"

// layers lists our packages from the bottom up. A package imports only those of
// earlier layers, or others below its own entry's path.
var layers = [][]string{
	{"placement", "wire"},
	{"kv/internal/clock", "kv/internal/codec", "kv/internal/crew", "kv/internal/ident", "kv/internal/retry"},
	{"kv/internal/fault", "kv/internal/knobs"},
	{"kv/internal/cell", "kv/internal/guard", "kv/internal/store", "kv/internal/wal", "kv/internal/ants"},
	{"kv/internal/replica", "kv/internal/state", "kv/internal/lease", "kv/internal/hot"},
	{"kv/internal/registry", "kv/internal/floor", "kv/internal/msg"},
	{"kv/internal/cluster", "kv/internal/nest", "kv/internal/holder", "kv/internal/front"},
	{"kv/internal/route"},
	{"kv/internal/commit", "kv/internal/swarm", "kv/internal/watch"},
	{"kv/internal/node"},
	{"kv/internal/cut", "kv/internal/health", "kv/internal/mend"},
	{"kv/internal/audit", "kv/internal/backup"},
	{"kv"},
	{"kv/kvtest", "kv/redis", "kv/web", "kv/example", "kv/internal/faulttest"},
	{"bench"},
	{"cli"},
}

// layerOf finds the entry for a package, or for the folder that it is in.
func layerOf(pkg string) (layer int, entry string) {
	layer = -1
	for i, entries := range layers {
		for _, e := range entries {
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
