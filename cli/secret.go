package cli

import (
	"cmp"
	"context"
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

func rotateCommand() command {
	return command{
		name: "rotate", group: groupCluster, args: "FILE",
		summary: "change to the secret in FILE, while the cluster serves",
		about: "This takes the present secret. Named tokens stay good. The old secret and its two plain tokens\n" +
			"then open nothing. No node stores a secret, so put FILE in place of each member's secret file:\n" +
			"it needs the new one at its next start.",
		examples: []string{"kv secret new.secret", "kv rotate new.secret --addr db1:7400 --secret-file cluster.secret"},
		flags:    clientFlags(),
		run:      (*call).rotate,
	}
}

func (c *call) rotate() error {
	secret, err := readCredentialFile(c.arg(0), "the new secret", "secret")
	if err != nil {
		return err
	}
	down := []string{}
	err = c.changeSettings(func(ctx context.Context, db *kv.DB) error {
		if err := db.RotateSecret(ctx, secret); err != nil {
			return err
		}
		s, _ := db.Status(ctx) // The change is made, whatever comes of this.
		for _, n := range s.Nodes {
			if n.State == kv.NodeDown {
				down = append(down, n.Name)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	sentence := "The secret is changed. Each member needs the new one at its next start."
	if len(down) > 0 {
		sentence += " These are down, and are refused until they start with it: " + strings.Join(down, ", ") + "."
	}
	return c.report(map[string]any{"file": c.arg(0), "down": down}, sentence)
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
	return readCredentialFile(path, "--"+flag, strings.TrimSuffix(flag, "-file"))
}

// readCredentialFile reads a secret or a token, as what says. source says who named the file.
func readCredentialFile(path, source, what string) (string, error) {
	data, err := readText(path, maxCredential+1)
	if err != nil {
		return "", badInput(fmt.Errorf("%s: %w", source, err))
	}
	text := strings.TrimSpace(string(data))
	if text == "" || len(data) > maxCredential {
		return "", usage(fmt.Sprintf("%s holds no %s; \"kv %s\" makes one", path, what, what))
	}
	return text, nil
}
