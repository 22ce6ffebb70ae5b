package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime/debug"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	fileName = "cells.db"
	tempName = "cells.db.new"

	formatBucket  = "pogokv"
	formatKey     = "format"
	formatVersion = "2"
	// firstFormat has the same layout, but its tables and log have only what the first release knows.
	firstFormat = "1"

	nodeBucket         = "node"
	metaSpace    Space = 'm'
	catalogSpace Space = 't'

	sumBytes = 8

	maxKeyBytes   = 4200
	maxValueBytes = 20 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Space is a key space within a table. Callers pick letters.
type Space byte

// A Mark names the last entry applied to a table. Config is the caller's own.
type Mark struct {
	Index, Term uint64
	Config      []byte
}

func appendKey(dst []byte, space Space, key string) []byte {
	return append(append(dst, byte(space)), key...)
}

// appendRecord appends the bbolt value for the bbolt key k.
func appendRecord(dst, k, value []byte) []byte {
	sum := crc32.Checksum(k, castagnoli)
	dst = binary.BigEndian.AppendUint32(dst, sum)
	dst = binary.BigEndian.AppendUint32(dst, crc32.Update(sum, castagnoli, value))
	return append(dst, value...)
}

// recordValue returns the value in the bbolt pair k, v if it is intact.
func recordValue(k, v []byte) ([]byte, bool) {
	if len(k) == 0 || len(v) < sumBytes {
		return nil, false
	}
	sum := crc32.Update(crc32.Checksum(k, castagnoli), castagnoli, v[sumBytes:])
	return v[sumBytes:], sum == binary.BigEndian.Uint32(v[4:])
}

// keyIntact reports whether either sum vouches for k.
func keyIntact(k, v []byte) bool {
	if len(k) > 0 && len(v) >= sumBytes && crc32.Checksum(k, castagnoli) == binary.BigEndian.Uint32(v) {
		return true
	}
	_, ok := recordValue(k, v)
	return ok
}

func tableBucket(id uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte{'t'}, id))
}

// tableID undoes tableBucket.
func tableID(bucket []byte) (uint64, bool) {
	if len(bucket) != 9 || bucket[0] != 't' {
		return 0, false
	}
	return binary.BigEndian.Uint64(bucket[1:]), true
}

func isTable(bucket []byte) bool {
	_, ok := tableID(bucket)
	return ok
}

func catalogKey(nest ident.Nest) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(nest)))
}

func catalogValue(id uint64, m Mark) []byte {
	var w codec.Writer
	w.Uint(id)
	w.Uint(m.Index)
	w.Uint(m.Term)
	w.Bytes(m.Config)
	return w.B
}

// parseCatalog undoes catalogKey and catalogValue. It keeps no part of value.
func parseCatalog(key string, value []byte) (nest ident.Nest, id uint64, m Mark, err error) {
	r := codec.Reader{B: value}
	id = r.Uint()
	m = Mark{Index: r.Uint(), Term: r.Uint(), Config: append([]byte(nil), r.Bytes()...)}
	if len(key) != 2 || r.Done() != nil {
		return 0, 0, Mark{}, corruptf("the list of tables is malformed")
	}
	return ident.Nest(binary.BigEndian.Uint16([]byte(key))), id, m, nil
}

// corruptf describes damage to the file.
func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", fault.ErrCorrupt, fileName, fmt.Sprintf(format, args...))
}

// catchDamage runs fn, which touches bbolt's mapping. bbolt panics on a bad page, and
// a cut file faults; either becomes ErrCorrupt. Callers' code never runs inside
// it, so that their bugs are not mistaken for damage.
func catchDamage(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = corruptf("a page cannot be read: %v", r)
		}
	}()
	return fn()
}
