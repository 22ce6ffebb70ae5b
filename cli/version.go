package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	urfave "github.com/urfave/cli/v2"
)

func versionCommand() command {
	return command{
		name: "version", group: groupOther,
		summary:  "print the version of kv",
		examples: []string{"kv version --json"},
		flags:    []urfave.Flag{jsonFlag()},
		run: func(c *call) error {
			version, platform := "(devel)", runtime.GOOS+"/"+runtime.GOARCH
			if info, ok := debug.ReadBuildInfo(); ok {
				version = cmp.Or(info.Main.Version, version)
			}
			if c.wantsJSON() {
				return c.printJSON(map[string]string{"version": version, "go": runtime.Version(), "platform": platform})
			}
			c.printf("kv %s %s %s\n", version, runtime.Version(), platform)
			return nil
		},
	}
}
