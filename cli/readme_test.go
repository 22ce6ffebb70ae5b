//go:build unix

package cli_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const readme = "../README.md"

func TestTheReadmesProgramPrintsWhatItSays(t *testing.T) {
	u := newUser(t)
	for _, program := range blocks(t, readme, "go") {
		source, built := filepath.Join(u.home, u.write("main.go", program)), filepath.Join(u.home, "program")
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", built, source).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		out := u.prepare(built).start().exits(0).stdout.String()
		if out == "" || !strings.Contains(program, "// "+out) {
			t.Errorf("it prints %q, which no comment promises", out)
		}
	}
}

func TestTheReadmesCommandsRunAsWritten(t *testing.T) {
	u := newUser(t).with("KV_DIR=")
	// The command is built already, and the tests are running.
	script := strings.NewReplacer("go run ./cli/kv", "kv", "go test ./...\n", "").Replace(strings.Join(blocks(t, readme, "sh"), ""))
	out := u.follow(script)
	for _, want := range []string{"hello", "keeper  ", "3 nodes, floor 3"} {
		if !strings.Contains(out, want) {
			t.Errorf("the commands never printed %q:\n%s", want, out)
		}
	}
	if out := u.ok("status"); !strings.Contains(out, "This node is alone") || !strings.Contains(out, "No problems.") {
		t.Errorf("the default directory's status is\n%s", out)
	}
}
