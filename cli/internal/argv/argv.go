// Package argv reads a command line the way people type it, with flags before,
// between and after the arguments, and completes one. urfave/cli stops parsing
// at the first argument, so the line is put in order before it gets there.
package argv

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// Rewrite returns args, which lack the program's name, in the order that
// urfave/cli needs: the command's names, its flags, "--", and its arguments.
// Every flag goes to the innermost command, wherever it was written.
//
// A lone dash, a negative number and all that follows "--" are arguments. Nothing
// that was typed is dropped: a second value for a flag that is no list is an error,
// and so is help beside arguments.
func Rewrite(root *cli.Command, args []string) ([]string, error) {
	l := read(root, args)
	switch {
	case l.unknown != nil:
		return nil, l.unknownCommand()
	case l.help && len(l.data) > 0:
		// Help would exit with 0, and a script would take the command for done.
		return nil, errors.New(`nothing was done, since help is asked for along with arguments; if -h or --help is data, put it after "--"`)
	case l.help || l.command == root && len(l.flags) == 0:
		return append(l.path, "--help"), nil
	}
	out := slices.Clone(l.path)
	if len(l.command.Subcommands) > 0 && len(l.command.Flags) == 0 {
		return nil, fmt.Errorf("a command is missing: one of %s", strings.Join(commandNames(l.command), ", "))
	}
	given := map[cli.Flag]string{}
	for _, f := range l.flags {
		declared := findFlag(l.command, f.name)
		if declared == nil {
			return nil, l.unknownFlag(f)
		}
		word, err := canonical(f, declared)
		if err != nil {
			return nil, err
		}
		if earlier, repeated := given[declared]; repeated && earlier != word && !isList(declared) {
			return nil, fmt.Errorf("--%s takes one value, and is given twice: %.60q and %.60q", declared.Names()[0], earlier, word)
		}
		given[declared], out = word, append(out, word)
	}
	return append(append(out, "--"), l.data...), nil
}

// canonical returns a flag as one word, under its first name.
func canonical(f flag, declared cli.Flag) (string, error) {
	name := "--" + declared.Names()[0]
	if !f.hasValue {
		if takesValue(declared) {
			return "", fmt.Errorf("--%s needs a value", f.name)
		}
		return name, nil
	}
	// Whatever a flag's Base says, urfave/cli would read 010 as eight.
	switch declared.(type) {
	case *cli.IntFlag, *cli.Int64Flag:
		n, err := strconv.ParseInt(f.value, 10, 64)
		return name + "=" + strconv.FormatInt(n, 10), explainNumber(f, err)
	case *cli.UintFlag, *cli.Uint64Flag:
		n, err := strconv.ParseUint(f.value, 10, 64)
		return name + "=" + strconv.FormatUint(n, 10), explainNumber(f, err)
	}
	return name + "=" + f.value, nil
}

func explainNumber(f flag, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("invalid value %.40q for --%s: it takes a whole number, in decimal and within 64 bits", f.value, f.name)
}

func isList(f cli.Flag) bool {
	list, ok := f.(cli.DocGenerationSliceFlag)
	return ok && list.IsSliceFlag()
}

// A line is a command line taken apart.
type line struct {
	command *cli.Command // The innermost one named.
	path    []string     // The names that lead to it.
	flags   []flag
	data    []string
	unknown *string // The word that should have been a command.
	help    bool
	literal bool // "--" has been seen.
	pending bool // The last flag waits for its value.
}

type flag struct {
	word, name, value string
	hasValue          bool
}

func read(root *cli.Command, args []string) *line {
	l := &line{command: root}
	for _, word := range args {
		switch {
		case l.pending:
			f := &l.flags[len(l.flags)-1]
			f.value, f.hasValue, l.pending = word, true, false
		case !l.literal && word == "--":
			l.literal = true
		case !l.literal && isFlag(word):
			l.addFlag(word)
		case len(l.command.Subcommands) == 0:
			l.data = append(l.data, word)
		case word == "help":
			l.help = true
		case l.command.Command(word) == nil:
			l.unknown = &word
			return l
		default:
			l.command, l.path = l.command.Command(word), append(l.path, word)
		}
	}
	return l
}

func (l *line) addFlag(word string) {
	f := flag{word: word}
	f.name, f.value, f.hasValue = strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
	if (f.name == "h" || f.name == "help") && !f.hasValue {
		l.help = true
		return
	}
	l.flags = append(l.flags, f)
	l.pending = !f.hasValue && takesValue(findFlag(l.command, f.name))
}

func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && !strings.Contains("0123456789.", word[1:2])
}

// findFlag looks in c and then in the commands below it, since a flag may come
// before the command that declares it.
func findFlag(c *cli.Command, name string) cli.Flag {
	for _, f := range c.Flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	for _, sub := range c.Subcommands {
		if f := findFlag(sub, name); f != nil {
			return f
		}
	}
	return nil
}

func takesValue(f cli.Flag) bool {
	doc, ok := f.(cli.DocGenerationFlag)
	return ok && doc.TakesValue()
}

func commandNames(c *cli.Command) []string {
	var names []string
	for _, sub := range c.VisibleCommands() {
		names = append(names, sub.Name)
	}
	return names
}

func (l *line) unknownCommand() error {
	// The value of a mistyped flag looks like a command.
	for _, f := range l.flags {
		if findFlag(l.command, f.name) == nil {
			return l.unknownFlag(f)
		}
	}
	return fmt.Errorf("unknown command %.40q; the commands are %s", *l.unknown, strings.Join(commandNames(l.command), ", "))
}

func (l *line) unknownFlag(f flag) error {
	name, _, _ := strings.Cut(f.word, "=")
	return fmt.Errorf("unknown flag %.40q; if it is data, put it after \"--\"", name)
}

// Path returns the names of the commands that args lead to.
func Path(root *cli.Command, args []string) []string { return read(root, args).path }
