package cli_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAJSONLogHasOnlyJSON(t *testing.T) {
	u := newUser(t)
	u.fails(2, "text or json", "serve", "--log-format", "xml")
	node := u.serve("--log-format", "json", "--log-level", "debug", "--slow-call", "1ns")
	u.ok("put", "k", "private", "--addr", node.field("addr"))
	failed := u.fails(6, node.field("addr"), "serve", "--log-format", "json", "--dir", "other", "--listen", node.field("addr"))
	node.stop()

	log := node.stderr.String() + failed
	for line := range strings.Lines(log) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("the log has the line %q (%v)", line, err)
		}
	}
	if !strings.Contains(log, `"msg":"slow call","call":"write"`) || !strings.Contains(failed, `"level":"ERROR"`) || strings.Contains(log, "private") {
		t.Errorf("the log is\n%s", log)
	}
}
