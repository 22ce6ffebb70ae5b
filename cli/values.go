package cli

import (
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// refuseZero returns an error if one of the flags is set to zero, which the Go API
// would take to mean the default.
func (c *call) refuseZero(names ...string) error {
	for _, name := range names {
		if value := c.flags.String(name); c.flags.IsSet(name) && (value == "0" || value == "0s") {
			return usage("--" + name + " must be more than zero")
		}
	}
	return nil
}

// placementOff reads --placement.
func (c *call) placementOff() (bool, error) {
	placement := c.flags.String("placement")
	if placement != "" && placement != "on" && placement != "off" {
		return false, usage(fmt.Sprintf("--placement is on or off, not %.20q", placement))
	}
	return placement == "off", nil
}

// explainValue says what a duration looks like, where package flag says only "parse error".
func explainValue(flags []urfave.Flag, err error) error {
	for _, f := range flags {
		name := f.Names()[0]
		start, found := strings.CutSuffix(err.Error(), " -"+name+": parse error")
		if _, isDuration := f.(*urfave.DurationFlag); found && isDuration {
			return fmt.Errorf("%s --%s: it takes a number with a unit, such as 500ms, 30s or 2h", start, name)
		}
	}
	return err
}

// listFlag declares a flag that may be given several times. Any other is refused
// if it is repeated with another value.
func listFlag(name, usage string, variables ...string) urfave.Flag {
	return &urfave.StringSliceFlag{Name: name, Usage: usage, EnvVars: variables, KeepSpace: true}
}

// list returns all the values of a [listFlag], joined by commas.
func (c *call) list(name string) string { return strings.Join(c.flags.StringSlice(name), ",") }
