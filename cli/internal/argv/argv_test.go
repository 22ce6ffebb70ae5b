package argv

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func tree(action cli.ActionFunc) *cli.Command {
	leaf := func(name string, flags ...cli.Flag) *cli.Command {
		flags = append(flags, &cli.StringFlag{Name: "dir"}, &cli.BoolFlag{Name: "json", Aliases: []string{"j"}})
		return &cli.Command{Name: name, Flags: flags, Action: action, HideHelpCommand: true}
	}
	return &cli.Command{Subcommands: []*cli.Command{
		leaf("put", &cli.StringFlag{Name: "ttl"}),
		leaf("scan", &cli.BoolFlag{Name: "keys"}, &cli.IntFlag{Name: "limit"}, &cli.StringSliceFlag{Name: "addr"}),
		{Name: "node", HideHelpCommand: true, Subcommands: []*cli.Command{leaf("remove", &cli.StringFlag{Name: "keys"})}},
	}}
}

var rewrites = map[string]string{
	"":                            "--help",
	"put k v":                     "put -- k v",
	"put k v --ttl 2s":            "put --ttl=2s -- k v",
	"--dir d put -j k -ttl=2s v":  "put --dir=d --json --ttl=2s -- k v",
	"--dir put put k":             "put --dir=put -- k",
	"put n -1":                    "put -- n -1",
	"put -.5 -":                   "put -- -.5 -",
	"put -- -k -v":                "put -- -k -v",
	"put k -- -- --ttl -h":        "put -- k -- --ttl -h",
	"put --ttl -- k":              "put --ttl=-- -- k",
	"put help h":                  "put -- help h",
	"put --ttl 2s -h":             "put --help",
	"help node remove":            "node remove --help",
	"scan --limit 010":            "scan --limit=10 --",
	"put -j --json k":             "put --json --json -- k",
	"scan --addr a --addr b":      "scan --addr=a --addr=b --",
	"scan --keys p":               "scan --keys -- p",
	"node --keys 5 remove n":      "node remove --keys=5 -- n",
	"--dir d node remove n -json": "node remove --dir=d --json -- n",
}

func TestFlagsWorkAnywhereAndDataStaysData(t *testing.T) {
	for in, want := range rewrites {
		got, err := Rewrite(tree(nil), strings.Fields(in))
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for in, want := range map[string]string{
		"putt k":                `unknown command "putt"`,
		"--dri d put k":         `unknown flag "--dri"`,
		"put k --pass=quiet":    `unknown flag "--pass";`,
		"put k -v":              `after "--"`,
		"scan --ttl 2s":         `unknown flag "--ttl"`,
		"put k v --ttl":         "--ttl needs a value",
		"put k -h":              "nothing was done",
		"--help put v":          "nothing was done",
		"--dir a put k --dir b": "given twice",
		"put k -j --json=false": "given twice",
		"scan --limit 0x10":     "in decimal",
		"node":                  "one of remove",
		"--dir d":               "a command is missing",
	} {
		if _, err := Rewrite(tree(nil), strings.Fields(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", in, err, want)
		}
	}
}

func TestCompletionOffersWhatMayFollow(t *testing.T) {
	for in, want := range map[string]string{
		"":              "put scan node",
		"--dir d n":     "node",
		"node ":         "remove",
		"put k --t":     "--ttl",
		"put --dir ":    "",
		"put -- k --t":  "",
		"nonsense --di": "",
	} {
		words := strings.Split(in, " ")
		var got []string
		for _, c := range Complete(tree(nil), words[:len(words)-1], words[len(words)-1]) {
			got = append(got, c.Word)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gave %q; want %q", in, got, want)
		}
	}
}

// FuzzRewrite checks that urfave/cli sees exactly the arguments that were typed.
func FuzzRewrite(f *testing.F) {
	for in := range rewrites {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		args := strings.Split(in, " ")
		var seen []string
		root := tree(func(c *cli.Context) error {
			seen = c.Args().Slice()
			return nil
		})
		Complete(root, args, "")
		out, err := Rewrite(root, args)
		if err != nil || !slices.Contains(out, "--") {
			return
		}
		if again, err := Rewrite(root, out); err != nil || !slices.Equal(again, out) {
			t.Fatalf("%q is rewritten again, to %q, %v", out, again, err)
		}
		app := &cli.App{Commands: root.Subcommands, Writer: io.Discard, ExitErrHandler: func(*cli.Context, error) {}}
		if err := app.Run(append([]string{"kv"}, out...)); err == nil && !slices.Equal(seen, read(root, args).data) {
			t.Fatalf("%q reached the command as %q", args, seen)
		}
	})
}
