package share

import (
	"context"
	"net"
	"path/filepath"
	"sync"

	"github.com/pogokv/pogokv/kv"
)

// Stay runs fn with a DB that lasts through changes of the owner, as the holder of a lock
// needs. No owner waits for fn. The DB is a thin client, which finds the next owner, or makes
// this process the owner, whenever it has to connect again.
func (d *Dir) Stay(ctx context.Context, fn func(*kv.DB) error) error {
	first, err := d.current(ctx)
	if err != nil {
		return err
	}
	if first.alone {
		return d.Use(ctx, fn)
	}
	var finding sync.Mutex
	db, err := kv.Dial(ctx, kv.DialConfig{
		Addrs: []string{filepath.Join(d.config.Dir, socketName)},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			finding.Lock()
			defer finding.Unlock()
			s, err := d.current(ctx)
			if err != nil {
				return nil, err
			}
			conn, err := dial(ctx, d.config.Dir, forCalls)
			if err == nil {
				context.AfterFunc(s.ending, func() { conn.Close() })
			}
			return conn, err
		},
	})
	if err != nil {
		return err
	}

	defer db.Close()
	return fn(db)
}
