package kv_test

import (
	"bufio"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/redis"
	"github.com/pogokv/pogokv/kv/web"
)

// A session makes calls through one port, with one credential. It reports a refusal as kv.ErrDenied.
type session func(row call, key string) (told string, err error)

// A credential has a secret or a token.
type credential struct{ secret, token string }

const redisAddr, httpAddr = "ports:6379", "ports:80"

// servePorts serves Redis and HTTP from the first member, until the test ends.
func servePorts(c *story.Cluster) {
	ctx, cancel := context.WithCancel(context.Background())
	var servers sync.WaitGroup
	c.T.Cleanup(func() { cancel(); servers.Wait() })
	redisPort, err := c.Network.Listen("ports", redisAddr)
	c.Must(err)
	httpPort, err := c.Network.Listen("ports", httpAddr)
	c.Must(err)
	db := c.DB(0)
	servers.Go(func() { _ = redis.Serve(ctx, db, redisPort, redis.Options{Insecure: true}) })
	servers.Go(func() { _ = web.Serve(ctx, db, httpPort, web.Options{Insecure: true}) })
}

func dialAs(c *story.Cluster, as credential, direct bool) (*kv.DB, error) {
	db, err := kv.Dial(c.Context(), kv.DialConfig{Addrs: c.Addrs(), Direct: direct, Secret: as.secret, Token: as.token, DialContext: c.Network.Dialer("client")})
	return closedAtEnd(c, db, err)
}

func visitAs(c *story.Cluster, as credential) (*kv.DB, error) {
	db, err := kv.Open(c.Context(), kv.Config{Visitor: true, Join: c.Addrs(), Secret: as.secret, Token: as.token, DialContext: c.Network.Dialer("visitor")})
	return closedAtEnd(c, db, err)
}

func closedAtEnd(c *story.Cluster, db *kv.DB, err error) (*kv.DB, error) {
	if err == nil {
		c.T.Cleanup(func() { c.Must(db.Close()) })
	}
	return db, err
}

// goSession fails every call with the error of opening db, if there is one.
func goSession(c *story.Cluster, db *kv.DB, opening error) session {
	return func(row call, key string) (string, error) {
		if opening != nil {
			return "", opening
		}
		told, err := row.run(c.Context(), db, key)
		return fmt.Sprintf("%+v", told), err
	}
}

func shaOf(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }

type redisClient struct {
	conn net.Conn
	in   *bufio.Reader
}

func dialRedis(c *story.Cluster, password string) redisClient {
	conn, err := c.Network.Dialer("client")(c.Context(), "tcp", redisAddr)
	c.Must(err)
	c.T.Cleanup(func() { conn.Close() })
	r := redisClient{conn, bufio.NewReader(conn)}
	_, _ = r.do("auth " + password) // If it fails, so do the commands that follow.
	return r
}

// do sends commands, which semicolons part, and returns the replies.
func (r redisClient) do(commands string) (replies string, err error) {
	for command := range strings.SplitSeq(commands, ";") {
		words := strings.Fields(command)
		request := fmt.Sprintf("*%d\r\n", len(words))
		for _, word := range words {
			request += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
		}
		_, _ = io.WriteString(r.conn, request) // Reading reports a lost connection.
		reply, failure := r.read()
		replies, err = replies+reply, errors.Join(err, failure)
	}
	return replies, err
}

func (r redisClient) read() (reply string, err error) {
	if reply, err = r.in.ReadString('\n'); err != nil {
		return "", err
	}
	n, _ := strconv.Atoi(strings.TrimSpace(reply[1:]))
	switch {
	case reply[0] == '-' && (strings.Contains(reply, "NOPERM") || strings.Contains(reply, "NOAUTH")):
		return "", fmt.Errorf("%w: %s", kv.ErrDenied, reply)
	case reply[0] == '-':
		return "", errors.New(reply)
	case reply[0] == '$' && n >= 0:
		text := make([]byte, n+2)
		_, err = io.ReadFull(r.in, text)
		return reply + string(text), err
	case reply[0] == '*':
		for range n {
			element, failure := r.read()
			reply, err = reply+element, errors.Join(err, failure)
		}
	}
	return reply, err
}

func redisSession(c *story.Cluster, as credential) session {
	r := dialRedis(c, as.secret+as.token)
	return func(row call, key string) (string, error) {
		if _, err := r.do("select 0"); err != nil {
			r = dialRedis(c, as.secret+as.token) // The port hangs up on a stranger who sends much, or stays long.
		}
		return r.do(strings.ReplaceAll(row.name, "$K", key))
	}
}

func httpSession(c *story.Cluster, as credential) session {
	transport := &http.Transport{DialContext: c.Network.Dialer("client"), DisableCompression: true}
	c.T.Cleanup(transport.CloseIdleConnections)
	return func(row call, key string) (string, error) {
		method, path, _ := strings.Cut(strings.NewReplacer("$K", key, "$F", feedOf(key)).Replace(row.name), " ")
		request, err := http.NewRequestWithContext(c.Context(), method, "http://"+httpAddr+path, nil)
		c.Must(err)
		request.Header.Set("Authorization", "Bearer "+as.secret+as.token)
		response, err := transport.RoundTrip(request)
		c.Must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		switch status := response.StatusCode; {
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			return "", fmt.Errorf("%w: %s", kv.ErrDenied, body)
		case status >= 300:
			return "", fmt.Errorf("%d: %s", status, body)
		}
		return string(body), err
	}
}
