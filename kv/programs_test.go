package kv_test

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"
	"testing"
)

// The programs here are copies from the release fbb6fad, and must never be edited.
const releasedPrograms = "./testdata/programs-fbb6fad/"

func TestTheFirstReleasesReadmeProgramRunsUnchangedAndLinksLittle(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "readme.exe")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, releasedPrograms+"readme").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := exec.CommandContext(t.Context(), program)
	run.Dir = t.TempDir()
	if out, err := run.CombinedOutput(); err != nil || string(out) != "Ada <nil>\n" {
		t.Errorf("it printed %q, and ended with %v", out, err)
	}
	info, err := buildinfo.ReadFile(program)
	must(t, err)
	if modules := 1 + len(info.Deps); modules > 10 { // One is PogoKV itself.
		t.Errorf("it links %d modules:\n%v", modules, info)
	}
}

// The example's own tests run three instances of it.
func TestTheFirstReleasesExampleRunsUnchanged(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command("go", "test", "-count=1", "-vet=off", "-timeout=3m", releasedPrograms+"example").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
