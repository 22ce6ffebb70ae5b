package redis

import (
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/redis/internal/number"
)

// The one user, as in a Redis that has only a password.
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
			return refusal("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return refusal("NOPROTO unsupported protocol version")
		}
		resp3 = version == 3
	}
	for rest := args[min(2, len(args)):]; len(rest) > 0; {
		var err error
		switch option := word(rest[0]); {
		case option == "auth" && len(rest) >= 3:
			err, rest = c.logIn(rest[1], rest[2]), rest[3:]
		case option == "setname" && len(rest) >= 2:
			err, rest = setLabel(&name, "Client names", rest[1]), rest[2:]
		default:
			err = refusef("ERR Syntax error in HELLO option '%s'", clip(rest[0]))
		}
		if err != nil {
			return err
		}
	}
	if c.access == "" {
		return refusal("NOAUTH HELLO needs a token first: send HELLO 3 AUTH default <token>, or AUTH <token>")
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
	case !c.db.Secured():
		return refusal("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	if err := c.logIn(user, args[len(args)-1]); err != nil {
		return err
	}
	return c.ok()
}

// logIn leaves the client's rights as they are if it fails.
func (c *conn) logIn(user, token []byte) error {
	access := c.accessWithoutToken()
	var err error
	if c.db.Secured() {
		access, err = c.db.Authorize(string(token))
	}
	if err != nil || string(user) != defaultUser {
		return refusal("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.grant(access)
	return nil
}

func (c *conn) quit([][]byte) error {
	c.quitting = true
	return c.ok()
}

func (c *conn) reset([][]byte) error {
	c.multi, c.watched, c.name, c.out.RESP3 = nil, watchList{}, "", false
	c.grant(c.accessWithoutToken())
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

func (c *conn) selectDB(args [][]byte) error {
	switch n, ok := number.Int(args[1]); {
	case !ok:
		return errNotInteger
	case n != 0:
		return refusal("ERR DB index is out of range")
	}
	return c.ok()
}

func (c *conn) client(args [][]byte) error {
	sub := word(args[1])
	switch {
	case sub == "id" && len(args) == 2:
		c.out.Int(c.id)
	case sub == "getname" && len(args) == 2 && c.name == "":
		c.out.Null()
	case sub == "getname" && len(args) == 2:
		c.out.Text(c.name)
	case sub == "info" && len(args) == 2:
		c.out.Verbatim(fmt.Sprintf("id=%d addr=%v laddr=%v name=%s db=0 user=%s resp=%d lib-name=%s lib-ver=%s\n",
			c.id, c.link.socket.RemoteAddr(), c.link.socket.LocalAddr(), c.name, defaultUser, c.protocol(), c.libName, c.libVersion))
	case sub == "setname" && len(args) == 3:
		return c.label(&c.name, "Client names", args[2])
	case sub == "setinfo" && len(args) == 4:
		switch attribute := word(args[2]); attribute {
		case "lib-name":
			return c.label(&c.libName, attribute, args[3])
		case "lib-ver":
			return c.label(&c.libVersion, attribute, args[3])
		}
		return refusef("ERR Unrecognized option '%s'", clip(args[2]))
	case slices.Contains([]string{"id", "getname", "info", "setname", "setinfo"}, sub):
		return wrongArity("client|" + sub)
	default:
		return unknownSubcommand(args, "ID, INFO, GETNAME, SETNAME and SETINFO")
	}
	return nil
}

func (c *conn) label(field *string, what string, text []byte) error {
	if err := setLabel(field, what, text); err != nil {
		return err
	}
	return c.ok()
}

// setLabel takes only what stays one word in the reply of CLIENT INFO.
func setLabel(field *string, what string, text []byte) error {
	if len(text) > maxNameBytes {
		return refusef("ERR %s cannot be longer than %d bytes", what, maxNameBytes)
	}
	if slices.ContainsFunc(text, func(c byte) bool { return c <= ' ' || c > '~' }) {
		return refusef("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	*field = string(text)
	return nil
}
