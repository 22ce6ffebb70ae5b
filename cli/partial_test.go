package cli_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestWritesThatPartlyGotThroughDoNotExitAsNotApplied(t *testing.T) {
	f := newFleet(t, 2, "--floor", "1", "--nests", "2")
	u := f.at("a")
	var keys []string
	var records strings.Builder
	for i := range 32 {
		keys = append(keys, fmt.Sprint("k", i))
		fmt.Fprintf(&records, "{\"key\":%q,\"value\":\"v\"}\n", keys[i])
	}
	file := u.write("cells.jsonl", records.String())
	u.ok("import", file)
	f.until("each member stores only its own nest", func() bool {
		nodes := f.status().Nodes
		return nodes[0].Nests == 1 && nodes[1].Nests == 1
	})
	f.kill("b")
	u.fails(5, "applied", "import", file, "--timeout", "1s")
	u.fails(5, "after deleting", append([]string{"del", "--timeout", "1s"}, keys...)...)
}
