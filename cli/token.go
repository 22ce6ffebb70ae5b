package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/kv"
)

func tokenCommand() command {
	return command{
		name: "token", group: groupCluster,
		summary: "make, list and revoke clients' tokens",
		about: "No token can join as a member or change the cluster's settings. With no command, this derives\n" +
			"one of two plain tokens from the secret. They reach every key, and end when the secret changes.",
		examples: []string{
			"kv token create shop --prefix shop/ --addr db1:7400 --secret-file cluster.secret > shop.token",
			"kv get shop/greeting --addr db1:7400 --token-file shop.token",
			"kv token --secret-file cluster.secret --read-only > reader.token",
		},
		flags: []urfave.Flag{secretFlag(), boolFlag("read-only", "allow no writes"), jsonFlag()},
		run:   (*call).deriveToken,
		sub: []command{{
			name: "create", args: "NAME",
			summary:  "make a named token, and print it",
			about:    "It cannot be shown again. It is good until it is revoked, even if the secret changes.",
			examples: []string{"kv token create shop --prefix shop/ > shop.token", "kv token create prometheus --metrics"},
			flags: clientFlags(
				listFlag("prefix", "reach only the keys that start with `PREFIX`; repeat it for more"),
				boolFlag("read-only", "allow no writes"),
				boolFlag("metrics", "allow only /metrics on the HTTP port"),
			),
			run: (*call).createToken,
		}, {
			name:     "list",
			summary:  "list the tokens that are good",
			examples: []string{"kv token list --addr db1:7400 --secret-file cluster.secret"},
			flags:    clientFlags(),
			run:      (*call).listTokens,
		}, {
			name: "revoke", args: "NAME",
			summary:  "end a token, on open connections too",
			about:    "The two plain tokens are named read-write and read-only.",
			examples: []string{"kv token revoke shop"},
			flags:    clientFlags(),
			run:      (*call).revokeToken,
		}},
	}
}

func (c *call) wantedAccess() kv.Access {
	if c.flags.Bool("read-only") {
		return kv.ReadOnly
	}
	return kv.ReadWrite
}

func (c *call) deriveToken() error {
	secret, err := c.secret()
	if err != nil {
		return err
	}
	if secret == "" {
		return usage("a token is derived from the cluster's secret; give --secret-file")
	}
	token, err := kv.NewToken(secret, c.wantedAccess())
	if err != nil {
		return badInput(err)
	}
	return c.printCredential("token", token)
}

func (c *call) createToken() error {
	access := c.wantedAccess()
	if c.flags.Bool("metrics") {
		if access == kv.ReadOnly {
			return usage("--metrics and --read-only are both given; a read-only token can get the metrics too, so keep one")
		}
		access = kv.MetricsOnly
	}
	var token string
	err := c.changeSettings(func(ctx context.Context, db *kv.DB) (err error) {
		token, err = db.CreateToken(ctx, c.arg(0), access, c.flags.StringSlice("prefix")...)
		return err
	})
	if err != nil {
		return err
	}
	return c.printCredential("token", token)
}

func (c *call) listTokens() error {
	var tokens []kv.Token
	err := c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
		tokens, err = db.Tokens(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		for _, t := range tokens {
			if err := c.printJSON(t); err != nil {
				return err
			}
		}
		return nil
	}
	table := c.newTable()
	fmt.Fprintln(table, "NAME\tACCESS\tKEYS\tCREATED")
	for _, t := range tokens {
		created := "with the secret"
		if !t.Created.IsZero() {
			created = t.Created.Format(time.RFC3339)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", t.Name, t.Access, describeReach(t), created)
	}
	return table.Flush()
}

func describeReach(t kv.Token) string {
	switch {
	case t.Access == kv.MetricsOnly:
		return "none"
	case len(t.Prefixes) == 0:
		return "all"
	}
	quoted := make([]string, len(t.Prefixes))
	for i, prefix := range t.Prefixes {
		quoted[i] = strconv.Quote(prefix)
	}
	return strings.Join(quoted, " ")
}

func (c *call) revokeToken() error {
	name := c.arg(0)
	if err := c.changeSettings(func(ctx context.Context, db *kv.DB) error { return db.RevokeToken(ctx, name) }); err != nil {
		return err
	}
	return c.report(map[string]string{"revoked": name}, "Revoked the token "+name+".")
}
