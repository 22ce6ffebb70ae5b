package cli

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/pogokv/pogokv/cli/internal/textfile"
)

// maxPEM is far more than any chain of certificates.
const maxPEM = 1 << 20

// A certificate is a TLS key pair that follows its files. They are read at every
// handshake, which costs far less than the handshake and misses no way of
// replacing them.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu              sync.Mutex
	pair            *tls.Certificate // The last one that was valid.
	certPEM, keyPEM []byte           // What pair was made from.
	failure         string           // The last failure logged, so that it is logged once.
}

// newTLSConfig returns a server's configuration for the certificate in two files.
func newTLSConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	if _, err := c.load(); err != nil {
		return nil, err
	}
	for _, path := range []string{certFile, keyFile} {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			// A pipe can be read only once.
			return &tls.Config{Certificates: []tls.Certificate{*c.pair}}, nil
		}
	}
	return &tls.Config{GetCertificate: c.current}, nil
}

// current returns the pair that is in the files. If they cannot be used, as when
// only one has been renewed so far, it returns the last pair that could.
func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, err := c.load()
	if err == nil {
		c.failure = ""
	} else if err.Error() != c.failure {
		c.failure = err.Error()
		c.log.Warn("cannot use the TLS certificate's files; serving the previous certificate", "cert", c.certFile, "err", err)
	}
	if changed {
		c.log.Info("serving a renewed TLS certificate", "cert", c.certFile)
	}
	return c.pair, nil
}

// load reads the files, and replaces the pair if they hold a new and valid one.
func (c *certificate) load() (changed bool, err error) {
	certPEM, certErr := readText(c.certFile, maxPEM)
	keyPEM, keyErr := readText(c.keyFile, maxPEM)
	if err := errors.Join(certErr, keyErr); err != nil {
		return false, err
	}
	if c.pair != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, err
	}
	c.pair, c.certPEM, c.keyPEM = &pair, certPEM, keyPEM
	return true, nil
}

// readText returns up to limit bytes of a text file, as UTF-8.
func readText(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(textfile.NewReader(f, nil), limit))
}
