package redis

import (
	"fmt"
	"slices"
)

func (c *conn) clientID([][]byte) error {
	c.out.Int(c.id)
	return nil
}

func (c *conn) clientInfo([][]byte) error {
	socket := c.transport.socket
	c.out.Verbatim(fmt.Sprintf("id=%d addr=%v laddr=%v name=%s db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.id, socket.RemoteAddr(), socket.LocalAddr(), c.name, c.database, defaultUser, c.protocol(), c.libName, c.libVersion))
	return nil
}

func (c *conn) clientGetName([][]byte) error {
	if c.name == "" {
		c.out.Null()
	} else {
		c.out.Text(c.name)
	}
	return nil
}

func (c *conn) clientSetName(args [][]byte) error {
	if err := checkLabel("Client names", args[2]); err != nil {
		return err
	}
	c.name = string(args[2])
	return c.ok()
}

func (c *conn) clientSetInfo(args [][]byte) error {
	attribute := word(args[2])
	if attribute != "lib-name" && attribute != "lib-ver" {
		return replyErrorf("ERR Unrecognized option '%s'", clip(args[2]))
	}
	if err := checkLabel(attribute, args[3]); err != nil {
		return err
	}
	if attribute == "lib-name" {
		c.libName = string(args[3])
		c.budget.fixed = resendsAfterTimeout(c.libName)
	} else {
		c.libVersion = string(args[3])
	}
	return c.ok()
}

// checkLabel refuses a name that would not be one word in the reply of CLIENT INFO.
func checkLabel(what string, text []byte) error {
	if len(text) > maxNameBytes {
		return replyErrorf("ERR %s cannot be longer than %d bytes", what, maxNameBytes)
	}
	if slices.ContainsFunc(text, func(c byte) bool { return c <= ' ' || c > '~' }) {
		return replyErrorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	return nil
}
