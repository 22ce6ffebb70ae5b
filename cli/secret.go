package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/kv"
)

// maxCredential is far more than any secret or token.
const maxCredential = 4096

func secretFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "secret-file", Usage: "read the cluster's secret from `FILE` [$KV_SECRET_FILE]"}
}

func secretCommand() command {
	return command{
		name: "secret", group: groupCluster, args: "[FILE]",
		summary: "make a secret that secures a cluster",
		about: "Give the same secret to every node. With FILE, it is written there, readable only\n" +
			"by you; a file that exists is never replaced.",
		examples: []string{"kv secret cluster.secret", "kv serve --secret-file cluster.secret --listen :7400"},
		flags:    []urfave.Flag{jsonFlag()},
		run: func(c *call) error {
			if len(c.args) == 0 {
				return c.printCredential("secret", kv.NewSecret())
			}
			return c.saveSecret(c.arg(0))
		},
	}
}

func (c *call) saveSecret(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return usage(path + " exists, and a cluster may depend on it; name another file")
	} else if err != nil {
		return badInput(err)
	}
	_, err = fmt.Fprintln(f, kv.NewSecret())
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return c.report(map[string]string{"file": path}, "Wrote a new secret to "+path+".")
}

func tokenCommand() command {
	return command{
		name: "token", group: groupCluster,
		summary: "derive a client's token from the secret",
		about:   "A token reads and writes keys. It cannot join the cluster or change its settings.",
		examples: []string{
			"kv token --secret-file cluster.secret --read-only > reader.token",
			"kv get greeting --addr db1:7400 --token-file reader.token",
		},
		flags: []urfave.Flag{secretFlag(), boolFlag("read-only", "allow no writes"), jsonFlag()},
		run: func(c *call) error {
			secret, err := c.secret()
			if err != nil {
				return err
			}
			if secret == "" {
				return usage("a token is derived from the cluster's secret; give --secret-file")
			}
			access := kv.ReadWrite
			if c.flags.Bool("read-only") {
				access = kv.ReadOnly
			}
			token, err := kv.NewToken(secret, access)
			if err != nil {
				return badInput(err)
			}
			return c.printCredential("token", token)
		},
	}
}

func (c *call) printCredential(name, text string) error {
	c.needsWholeOutput = true
	if c.wantsJSON() {
		return c.printJSON(map[string]string{name: text})
	}
	c.printf("%s\n", text)
	return nil
}

// secret returns the cluster's secret, or "" if none is given.
func (c *call) secret() (string, error) { return c.readCredential("secret-file", "KV_SECRET_FILE") }

// credentials returns a secret or a token, never both. A flag overrides the
// variables. If variables give both, the token wins, since it has fewer rights.
func (c *call) credentials() (secret, token string, err error) {
	bySecret, byToken := c.flags.IsSet("secret-file"), c.flags.IsSet("token-file")
	if bySecret && byToken {
		return "", "", usage("--secret-file and --token-file are both given; keep one")
	}
	if !bySecret {
		token, err = c.readCredential("token-file", "KV_TOKEN_FILE")
		if token = cmp.Or(token, strings.TrimSpace(os.Getenv("KV_TOKEN"))); token != "" || err != nil {
			return "", token, err
		}
	}
	secret, err = c.secret()
	return secret, "", err
}

// readCredential reads the file that a flag or its variable names. An empty one
// is an error: taking it for no secret would leave a node open.
func (c *call) readCredential(flag, variable string) (string, error) {
	path := c.flags.String(flag)
	if !c.flags.IsSet(flag) {
		if path = os.Getenv(variable); path == "" {
			return "", nil
		}
	}
	data, err := readText(path, maxCredential+1)
	if err != nil {
		return "", badInput(fmt.Errorf("--%s: %w", flag, err))
	}
	text := strings.TrimSpace(string(data))
	if text == "" || len(data) > maxCredential {
		what := strings.TrimSuffix(flag, "-file")
		return "", usage(fmt.Sprintf("%s holds no %s; \"kv %s\" makes one", path, what, what))
	}
	return text, nil
}
