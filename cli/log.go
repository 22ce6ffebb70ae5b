package cli

import (
	"cmp"
	"fmt"
	"log/slog"
)

// logger returns the node's log, as --log-level and --log-format ask for it.
func (c *call) logger() (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(cmp.Or(c.flags.String("log-level"), "info"))); err != nil {
		return nil, usage(fmt.Sprintf("--log-level is debug, info, warn or error, not %q", c.flags.String("log-level")))
	}
	options := &slog.HandlerOptions{Level: level}
	switch format := c.flags.String("log-format"); format {
	case "", "text":
		return slog.New(slog.NewTextHandler(c.stderr, options)), nil
	case "json":
		c.jsonLog = slog.New(slog.NewJSONHandler(c.stderr, options))
		return c.jsonLog, nil
	default:
		return nil, usage(fmt.Sprintf("--log-format is text or json, not %q", format))
	}
}
