// Command kv is PogoKV's command line. Run "kv help" for its commands.
package main

import (
	"os"

	"github.com/pogokv/pogokv/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
