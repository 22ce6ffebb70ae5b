package cli

import (
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// A command is one thing that kv does, or a name for several.
type command struct {
	name     string
	group    string // Its heading in the list of commands.
	args     string // Such as "KEY [VALUE]" or "KEY...". The count is checked against it.
	summary  string
	about    string
	examples []string
	flags    []urfave.Flag
	run      func(*call) error
	sub      []command // With flags and run too, naming none of them runs the command itself.
}

const commandHelp = `Usage: {{.UsageText}}

{{.Description}}
{{if .VisibleCommands}}
Commands:
{{range .VisibleCommands}}  {{.Name}}{{"\t"}}{{.Usage}}
{{end}}{{end}}{{if or (not .VisibleCommands) (gt (len .VisibleFlags) 1)}}
Flags:
{{range .VisibleFlags}}  {{.}}
{{end}}{{end}}`

// build declares the command to urfave/cli.
func (cmd command) build(c *call, parent string) *urfave.Command {
	path := parent + " " + cmd.name
	built := &urfave.Command{
		Name: cmd.name, Usage: cmd.summary, Flags: cmd.flags,
		UsageText:   strings.TrimSpace(path + " [flags] " + cmd.args),
		Description: strings.ToUpper(cmd.summary[:1]) + cmd.summary[1:] + ".",
		// Otherwise "kv get h" would show help.
		HideHelpCommand:    true,
		CustomHelpTemplate: commandHelp,
		OnUsageError: func(_ *urfave.Context, err error, _ bool) error {
			return usageWithHelp(path, explainValue(cmd.flags, err))
		},
		Action: func(flags *urfave.Context) error {
			c.flags, c.args = flags, flags.Args().Slice()
			if err := cmd.checkArgs(c.args); err != nil {
				return usageWithHelp(path, err)
			}
			if flags.Duration("timeout") < 0 {
				return usage("--timeout is negative")
			}
			return cmd.run(c)
		},
	}
	if cmd.about != "" {
		built.Description += "\n\n" + cmd.about
	}
	if len(cmd.examples) > 0 {
		built.Description += "\n\nExamples:\n  " + strings.Join(cmd.examples, "\n  ")
	}
	for _, sub := range cmd.sub {
		built.UsageText = path + " COMMAND"
		if cmd.run != nil {
			built.UsageText = path + " [COMMAND] [flags]"
		}
		built.Subcommands = append(built.Subcommands, sub.build(c, path))
	}
	return built
}

func (cmd command) checkArgs(args []string) error {
	names := strings.Fields(cmd.args)
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
	}
	if len(args) > len(names) && !strings.Contains(cmd.args, "...") {
		return fmt.Errorf("surplus argument %.40q: the form is %q; quote an argument that holds spaces",
			args[len(names)], strings.TrimSpace(cmd.name+" "+cmd.args))
	}
	return nil
}

// printOverview is the help of kv itself.
func (c *call) printOverview() error {
	c.printf("PogoKV is a key-value database whose replicas move to where they are used.\n\n")
	c.printf("Usage: kv COMMAND [flags] [arguments]\n")
	for _, group := range []string{groupData, groupCluster, groupUpkeep, groupOther} {
		c.printf("\n%s:\n", group)
		for _, cmd := range commands() {
			if cmd.group == group {
				c.printf("  %-12s%s\n", cmd.name, cmd.summary)
			}
		}
	}
	c.printf(`
A command works on the cluster at --addr (KV_ADDR), or else on the directory
--dir (KV_DIR). Flags may stand anywhere, and all that follows -- is data.

Examples:
  kv put greeting hello
  kv get greeting
  kv serve --dir data
  kv --addr 127.0.0.1:7400 status
  kv help import

Exit codes: 0 done, 1 key not found, 2 bad usage or input, 3 condition failed,
4 not applied (try again), 5 outcome unknown, 6 any other failure.
`)
	return nil
}

func jsonFlag() urfave.Flag { return boolFlag("json", "print JSON") }

func boolFlag(name, usage string, aliases ...string) *urfave.BoolFlag {
	return &urfave.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}
