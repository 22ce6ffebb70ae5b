package cli_test

import (
	"crypto/rand"
	"io"
	"os"
	"strings"
	"testing"
)

// head runs kv into a pipe whose reader takes a few bytes and goes.
func (u user) head(args ...string) *process {
	r, w, err := os.Pipe()
	if err != nil {
		u.t.Fatal(err)
	}
	defer r.Close()
	p := u.prepare(binary, args...)
	p.cmd.Stdout = w
	p.start()
	w.Close()
	if _, err := io.ReadFull(r, make([]byte, 4)); err != nil {
		u.t.Fatal(err, p)
	}
	return p
}

func TestACutCopyIsAFailure(t *testing.T) {
	u := newUser(t)
	u.head("secret").exits(6)
	for _, size := range []int{100, 300 << 10} { // Less than a pipe holds, and more.
		value := make([]byte, size)
		rand.Read(value)
		u.piping(string(value)).ok("put", "k")
		for _, args := range [][]string{{"backup", "-"}, {"export"}} {
			if message := u.head(args...).exits(6).stderr.String(); strings.Contains(message, "Backed up") || !strings.Contains(message, "closed the pipe") {
				t.Errorf("kv %s of %d bytes says %q", args, size, message)
			}
		}
		u.head("scan").exits(0)
	}
}

func TestOutputToAFullDiskIsAFailure(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k", "v")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for line, want := range map[string]string{
		"get k": "no space", "export": "no space", "backup -": "no space", "watch": "no space", "secret": "no space",
		"add n": "the change was made",
	} {
		p := u.prepare(binary, strings.Fields(line)...)
		p.cmd.Stdout = full
		if message := p.start().exits(6).stderr.String(); !strings.Contains(message, want) {
			t.Errorf("kv %s says %q", line, message)
		}
	}
}
