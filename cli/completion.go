package cli

import (
	"embed"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/argv"
)

// completeWord is the first argument when a shell asks for completions. The words
// typed so far follow it, and are never run.
const completeWord = "__complete"

//go:embed shells
var shells embed.FS

func completionCommand() command {
	return command{
		name: "completion", group: groupOther, args: "SHELL",
		summary: "print a completion script for bash, zsh or fish",
		examples: []string{
			"source <(kv completion bash)    # in ~/.bashrc",
			"source <(kv completion zsh)     # in ~/.zshrc, after compinit",
			"kv completion fish > ~/.config/fish/completions/kv.fish",
		},
		run: func(c *call) error {
			text, err := shells.ReadFile("shells/kv." + c.arg(0))
			if err != nil {
				return usage(fmt.Sprintf("there is no completion for %.40q, only for bash, zsh and fish", c.arg(0)))
			}
			_, err = c.out.Write(text)
			return err
		},
	}
}

// complete prints the candidates for the last of words, each with a tab and a
// description. Where there are none, the scripts offer file names.
func (c *call) complete(root *urfave.Command, words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}
	for _, candidate := range argv.Complete(root, words[:len(words)-1], words[len(words)-1]) {
		c.printf("%s\t%s\n", candidate.Word, candidate.About)
	}
	return nil
}
