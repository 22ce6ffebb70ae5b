package redis

import (
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
)

// defaultUser is the only user, as in a Redis that has only a password.
const defaultUser = "default"

func (c *conn) ok() error {
	c.out.Status("OK")
	return nil
}

func (c *conn) hello(args [][]byte) error {
	resp3, name := c.out.RESP3, c.name
	if len(args) > 1 {
		version, ok := number.Int(args[1])
		if !ok {
			return replyError("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return replyError("NOPROTO unsupported protocol version")
		}
		resp3 = version == 3
	}
	var credentials [][]byte
	for rest := args[min(2, len(args)):]; len(rest) > 0; {
		switch option := word(rest[0]); {
		case option == "auth" && len(rest) >= 3:
			credentials, rest = rest[1:3], rest[3:]
		case option == "setname" && len(rest) >= 2:
			if err := checkLabel("Client names", rest[1]); err != nil {
				return err
			}
			name, rest = string(rest[1]), rest[2:]
		default:
			return replyErrorf("ERR Syntax error in HELLO option '%s'", clip(rest[0]))
		}
	}
	// Nothing has changed so far, so a HELLO that fails has no effect.
	if credentials != nil {
		if err := c.logIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if c.db == nil {
		return replyError("NOAUTH HELLO needs a token first: send HELLO 3 AUTH default <token>, or AUTH <token>")
	}
	c.out.RESP3, c.name = resp3, name

	c.out.Map(7)
	c.texts("server", serverName, "version", redisVersion, "proto")
	c.out.Int(c.protocol())
	c.texts("id")
	c.out.Int(c.id)
	c.texts("mode", "standalone", "role", "master", "modules")
	c.out.Array(0)
	return nil
}

func (c *conn) texts(texts ...string) {
	for _, text := range texts {
		c.out.Text(text)
	}
}

func (c *conn) protocol() int64 {
	if c.out.RESP3 {
		return 3
	}
	return 2
}

func (c *conn) auth(args [][]byte) error {
	user := []byte(defaultUser)
	switch {
	case len(args) > 3:
		return errSyntax
	case len(args) == 3:
		user = args[1]
	case !c.server.db.Secured():
		return replyError("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	if err := c.logIn(user, args[len(args)-1]); err != nil {
		return err
	}
	return c.ok()
}

// logIn leaves the client's rights as they are if it fails.
func (c *conn) logIn(user, token []byte) error {
	db := c.server.db
	var err error
	if db.Secured() {
		db, err = db.WithToken(string(token))
	}
	if err != nil || string(user) != defaultUser {
		return replyError("WRONGPASS invalid username-password pair or user is disabled.")
	}
	if t, _ := db.Rights(); t.Access == kv.MetricsOnly {
		return replyError("NOPERM the token is only for metrics, which the HTTP port serves")
	}
	c.grant(db)
	return nil
}

func (c *conn) quit([][]byte) error {
	c.quitting = true
	return c.ok()
}

func (c *conn) reset([][]byte) error {
	c.multi, c.watched = nil, watchList{}
	c.database, c.name, c.out.RESP3 = 0, "", false
	c.grant(c.dbWithoutToken())
	c.out.Status("RESET")
	return nil
}

func (c *conn) ping(args [][]byte) error {
	switch len(args) {
	case 1:
		c.out.Status("PONG")
		return nil
	case 2:
		return c.echo(args)
	}
	return wrongArity("ping")
}

func (c *conn) echo(args [][]byte) error {
	c.out.Bulk(args[1])
	return nil
}
