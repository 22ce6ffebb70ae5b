package kv

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/admin/backup"
)

// BackupInfo describes a backup.
type BackupInfo struct {
	Cells int       `json:"cells"`
	Bytes int64     `json:"bytes"` // The size of the file.
	Taken time.Time `json:"taken"`
}

// Backup writes the whole cluster, as it was at one moment, to w: a checksummed
// zstd file with every cell, its version and its expiry, and with the definitions of the feeds. The cluster serves
// meanwhile, but for a pause of writes that lasts a few round trips. Every nest
// needs a quorum. A backup is a [DB.Scan] of all keys, and survives what that does.
//
// The file is verified as it is written, and is not encrypted. After an error,
// what was written is of no use.
func (db *DB) Backup(ctx context.Context, w io.Writer) (BackupInfo, error) {
	ctx, cancel := context.WithCancel(ctx)
	in, out := io.Pipe()
	var order sync.WaitGroup
	order.Go(func() { _ = out.CloseWithError(db.service.Administer(ctx, newOrder(verbBackup, ""), out)) })
	info, err := backup.Verify(io.TeeReader(in, w))
	cancel()
	_ = in.Close()
	order.Wait()
	return BackupInfo(info), err
}

// Restore fills dir, which must be empty or absent, from a backup. It is then a
// new cluster of one member, with the old one's floor and lease, which [Open] starts
// and others can join. It has one nest, unless [RestoreNests] says otherwise. Its goal is
// [SurviveRegion], whatever the old one's was, and it has no named tokens. Revoked plain tokens stay revoked. A file
// that was cut or altered is refused with [ErrCorrupt].
// After any error, nothing of the backup is left in dir.
func Restore(ctx context.Context, dir string, r io.Reader, opts ...RestoreOption) (BackupInfo, error) {
	o := restoreOptions{nests: 1}
	for _, opt := range opts {
		opt(&o)
	}
	info, err := backup.Restore(ctx, dir, r, o.nests)
	return BackupInfo(info), err
}

// A RestoreOption changes what [Restore] makes.
type RestoreOption func(*restoreOptions)

type restoreOptions struct{ nests int }

// RestoreNests spreads the cells over n nests from the start, as [Config.Nests] does for an
// empty cluster. That spares a cluster which will have many members from handing them over.
// Zero means one.
func RestoreNests(n int) RestoreOption { return func(o *restoreOptions) { o.nests = cmp.Or(n, 1) } }
