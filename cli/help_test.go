package cli_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// words returns the completions of the last argument.
func (u user) words(args ...string) []string {
	var words []string
	for line := range strings.Lines(u.ok(append([]string{"__complete"}, args...)...)) {
		word, _, _ := strings.Cut(line, "\t")
		words = append(words, word)
	}
	return words
}

func TestEveryCommandHasHelpWithExamplesAndIsInTheReference(t *testing.T) {
	u := newUser(t)
	reference, err := os.ReadFile("../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	overview := u.ok()
	for _, name := range u.words("") {
		if !strings.Contains(overview, "\n  "+name+" ") || !strings.Contains(string(reference), "`kv "+name) {
			t.Errorf("%s is not in the overview, or not in the reference", name)
		}
		paths := [][]string{{name}}
		for i, sub := range u.words(name, "") {
			paths = append(paths[:i], []string{name, sub})
		}
		for _, path := range paths {
			help := u.ok(append(path, "--help")...)
			if !strings.HasPrefix(help, "Usage: kv "+strings.Join(path, " ")) || !strings.Contains(help, "Examples:") {
				t.Errorf("the help of %s is:\n%s", path, help)
			}
		}
	}
	u.prints(u.ok("put", "-h"), "help", "put")
	if version := u.ok("--version"); !regexp.MustCompile(`^kv \S+ go`).MatchString(version) {
		t.Errorf("the version is %q", version)
	}
	u.wantAbsent("data")
}

// Each script prints what its shell offers for the line in $LINE.
var completers = map[string][]string{
	"bash": {"--norc", "-c", `source <(kv completion bash)
		COMP_LINE=$LINE COMP_POINT=${#LINE}; _kv kv; printf '%s\n' "${COMPREPLY[@]}"`},
	"fish": {"--no-config", "-c", `kv completion fish | source; complete -C "$LINE"`},
	// Only an interactive zsh completes, so one is run on a terminal of its own.
	"zsh": {"-f", "-c", `zmodload zsh/zpty; zpty z zsh -f -i
		zpty -w z 'autoload compinit; compinit -u -D; source <(kv completion zsh)'
		zpty -w z 'show() { print -r -- $BUFFER >completed; BUFFER=exit; zle accept-line }; zle -N show; bindkey "^G" show; PS1=ar"m"ed'
		zpty -r z seen '*armed*'; zpty -w -n z "$LINE"$'\t\a'
		zpty -r z >/dev/null; cat completed`},
}

func TestCompletionInRealShells(t *testing.T) {
	for shell, args := range completers {
		t.Run(shell, func(t *testing.T) {
			needs(t, shell)
			u := newUser(t)
			for typed, want := range map[string]string{
				"kv wat":                         "watch",
				"kv --addr 127.0.0.1:1 node rem": "remove",
				"kv put k v --if-ab":             "--if-absent",
				"kv put -- k v --if-ab":          "",
			} {
				got := u.with("LINE="+typed).prepare(shell, args...).start().exits(0).stdout.String()
				if !strings.Contains(got, want) || want == "" && strings.Contains(got, "absent") {
					t.Errorf("%q is completed to %q, want %q", typed, got, want)
				}
			}
			u.wantAbsent("data")
		})
	}
}
