package argv

import (
	"strings"

	"github.com/urfave/cli/v2"
)

// A Candidate is one way to finish a word.
type Candidate struct{ Word, About string }

// Complete returns the commands or flags that begin with word and may follow
// before. Where an argument or a flag's value is due there are none.
func Complete(root *cli.Command, before []string, word string) []Candidate {
	l := read(root, before)
	if l.unknown != nil || l.pending || l.literal {
		return nil
	}
	var found []Candidate
	offer := func(candidate, about string) {
		if strings.HasPrefix(candidate, word) {
			found = append(found, Candidate{candidate, strings.ReplaceAll(about, "`", "")})
		}
	}
	if !strings.HasPrefix(word, "-") {
		for _, sub := range l.command.VisibleCommands() {
			offer(sub.Name, sub.Usage)
		}
		return found
	}
	for _, f := range l.command.VisibleFlags() {
		if doc, ok := f.(cli.DocGenerationFlag); ok {
			offer("--"+f.Names()[0], doc.GetUsage())
		}
	}
	offer("--help", "show help")
	return found
}
