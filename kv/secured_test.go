package kv_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// A recording collects log lines, or what crosses connections.
type recording struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (r *recording) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data.Write(p)
}

func (r *recording) holds(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.data.Bytes(), []byte(text))
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

func (r *recording) tap(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return recordedConn{conn, r}, nil
	}
}

type recordedConn struct {
	net.Conn
	to io.Writer
}

func (c recordedConn) Read(p []byte) (int, error)  { return io.TeeReader(c.Conn, c.to).Read(p) }
func (c recordedConn) Write(p []byte) (int, error) { return io.MultiWriter(c.to, c.Conn).Write(p) }

func tokenOf(t *testing.T, secret string, access kv.Access) string {
	t.Helper()
	token, err := kv.NewToken(secret, access)
	must(t, err)
	return token
}

func dialWith(t *testing.T, cfg kv.DialConfig) *kv.DB {
	t.Helper()
	db, err := kv.Dial(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestASecuredClusterRefusesWhatIsNotAllowedAndTellsNoSecret(t *testing.T) {
	t.Parallel()
	ctx, secret, told := t.Context(), kv.NewSecret(), new(recording)
	logger := slog.New(slog.NewTextHandler(told, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c := eagerCluster(t, 3, func(c *kv.Config) { c.Secret, c.Logger = secret, logger })
	readOnly, readWrite, other := tokenOf(t, secret, kv.ReadOnly), tokenOf(t, secret, kv.ReadWrite), kv.NewSecret()
	denied := func(err error) {
		t.Helper()
		wantErr(t, err, kv.ErrDenied)
		fmt.Fprintln(told, err)
	}

	for _, cfg := range []kv.DialConfig{{}, {Secret: other}, {Token: tokenOf(t, other, kv.ReadWrite)}, {Secret: readWrite}} {
		cfg.Addrs, cfg.Logger = c.Addrs(), logger
		_, err := kv.Dial(ctx, cfg)
		denied(err)
	}
	for _, credential := range []string{"", other, readOnly, readWrite} {
		for _, cfg := range []kv.Config{{Visitor: true}, {Dir: t.TempDir(), Listen: "127.0.0.1:0"}} {
			cfg.Join, cfg.Secret, cfg.Logger = c.Addrs(), credential, logger
			_, err := kv.Open(ctx, cfg)
			denied(err)
		}
	}

	reader := dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Token: readOnly, Logger: logger})
	writer := dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Token: readWrite, Logger: logger})
	put(t, writer, "k", "1")
	_, err := reader.Put(ctx, "k", nil)
	denied(err)
	_, err = reader.Add(ctx, "k", 1)
	denied(err)
	denied(reader.Delete(ctx, "k"))
	denied(reader.Update(ctx, func(tx *kv.Tx) error { return tx.Put("k", nil) }))
	for _, db := range []*kv.DB{reader, writer} {
		denied(db.SetFloor(ctx, 1))
		denied(db.SetSurvival(ctx, kv.SurviveZone))
		denied(db.RemoveNode(ctx, "n1"))
		denied(db.Compact(ctx))
		wantValue(t, db, "k", "1")
		takeBackup(t, db)
		must(t, json.NewEncoder(told).Encode([]any{statusFrom(t, db), where(t, db, "k"), wantClean(t, db)}))
	}
	awaitHealthy(t, reader, 3, 3)

	visitor, err := c.Visit(ctx, 0)
	must(t, err)
	for _, db := range []*kv.DB{visitor, dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Secret: secret})} {
		must(t, errors.Join(db.SetFloor(ctx, 3), db.SetSurvival(ctx, kv.SurviveZone), db.Compact(ctx)))
	}
	must(t, c.Close())
	for _, credential := range []string{secret, other, readOnly, readWrite} {
		if told.holds(credential[len(credential)-20:]) {
			t.Errorf("a log, an error or a report holds %s", credential)
		}
	}
}

func TestACaptureOfASecuredClusterHoldsNoKeyOrValue(t *testing.T) {
	t.Parallel()
	const key, value = "a-telling-key", "Some private value"
	for _, secret := range []string{"", kv.NewSecret()} { // The first shows that the capture works.
		capture := new(recording)
		c := eagerCluster(t, 2, func(c *kv.Config) { c.Secret, c.DialContext = secret, capture.tap(c.DialContext) })
		client := dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Secret: secret, DialContext: capture.tap(new(net.Dialer).DialContext)})
		put(t, client, key, value)
		_, err := c.Add(t.Context())
		must(t, err)
		visitor, err := c.Visit(t.Context(), 0)
		must(t, err)
		wantValue(t, visitor, key, value)
		takeBackup(t, client)
		for _, text := range []string{key, value} {
			if capture.holds(text) != (secret == "") {
				t.Errorf("secured: %t; yet %q is in the capture: %t", secret != "", text, capture.holds(text))
			}
		}
		if secret != "" && capture.holds(secret) {
			t.Error("the secret is in the capture")
		}
	}
}

func TestFilesAreTheirOwnersAlone(t *testing.T) {
	if t.Parallel(); runtime.GOOS == "windows" {
		t.Skip("files inherit the rights of their folder")
	}
	ctx, root := t.Context(), filepath.Join(t.TempDir(), "root")
	c := kvtest.New(t, kvtest.Options{Nodes: 2, Dir: root})
	put(t, c.DB(0), "k", strings.Repeat("v", 1000))
	file, _ := takeBackup(t, c.DB(0))
	_, err := kv.Restore(ctx, filepath.Join(root, "restored"), bytes.NewReader(file))
	must(t, errors.Join(err, c.DB(0).Compact(ctx), c.Close()))
	_, err = kv.Recover(ctx, []string{c.Dir(0)})
	must(t, err)
	eachEntry(t, root, func(path string, info fs.FileInfo) {
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
	})
}
