package kv_test

import (
	"bytes"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestARevokedPlainTokenStaysRevokedAfterARestore(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	open := func(dir string) *kv.DB {
		db, err := kv.Open(t.Context(), kv.Config{Dir: dir, Secret: secret})
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		return db
	}
	db := open(t.TempDir())
	must(t, db.RevokeToken(t.Context(), "read-write"))
	for range 2 { // The restored cluster's own backups have the revocation too.
		file, _ := takeBackup(t, db)
		dir := t.TempDir()
		_, err := kv.Restore(t.Context(), dir, bytes.NewReader(file))
		must(t, err)
		db = open(dir)
		_, err = db.Authorize(tokenOf(t, secret, kv.ReadWrite))
		wantErr(t, err, kv.ErrDenied)
		_, err = db.Authorize(tokenOf(t, secret, kv.ReadOnly))
		must(t, err)
	}
}
