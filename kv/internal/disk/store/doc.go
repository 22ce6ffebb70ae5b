// Package store keeps ordered tables of bytes, one for each nest, in one bbolt
// file behind a bounded write buffer. It knows nothing of cells.
//
// Writes collect in memory, where reads see them. One goroutine, the flusher,
// moves them to bbolt in sorted transactions, each table's writes together with
// its Mark. After a crash a table is therefore exactly as it was at some
// Commit, and its Mark says which. Different tables may be at different times.
//
// # Files, format 2
//
//	cells.db      the data: a bbolt file with pages of 4096 bytes
//	cells.db.new  a file being created or compacted; removed by Open
//	lock          on Windows only, while open; Unix locks the directory itself
//
// The root of cells.db holds these buckets, and none of them holds another:
//
//	"pogokv"       one pair, "format" = "2", with no checksum; Open raises a "1"
//	"node"         records in two spaces:
//	                 'm'  key: a name given to SetMeta; value: as given
//	                 't'  key: a nest, 2 bytes big-endian; value: the uvarints
//	                      table id, Mark.Index, Mark.Term and len(Mark.Config),
//	                      then Mark.Config
//	"t" + id       the records of one table; the id is 8 bytes big-endian
//
// A table bucket that no 't' record names was being staged or removed, and Open
// deletes it. A record is one bbolt pair:
//
//	bbolt key:    | space (1) | key ... |
//	bbolt value:  | key sum (4) | record sum (4) | value ... |
//
// Both sums are CRC-32C, big-endian. The key sum covers space and key; the
// record sum covers space, key and value. The key sum lets a search that finds
// nothing check its two neighbours cheaply, so that a damaged key is reported
// rather than taken for an absent one.
//
// # Damage
//
// bbolt has checksums only in its two meta pages, and reads all others unchecked. So the
// store reads pages with a cursor of its own, which checks what it relies on, and
// it checks a page whole before bbolt may rewrite or free it. A read gives the right
// answer or ErrCorrupt.
//
// Open refuses damage to what all tables share: the file's length, the free list,
// the list of buckets and the node bucket. Of a table it reads little but the
// branches. Reads, flushes and a Scrub find the rest, and report it through
// Table.Damage. A damaged value is healed by overwriting it. A damaged key or page
// needs a new table: a flush that meets one leaves that table Stuck, and goes on with
// the others.
//
// If the newer meta page is damaged, bbolt opens the commit before it. That loses at
// most one flush, which the caller finds by comparing marks with its log. The log
// could not replay any other change, such as an installed snapshot. So such a change, and
// the last before Close, is followed by a second commit, and both meta pages then have it.
//
// # Crash points
//
//	flush/before-commit    flush/after-commit
//	install/before-commit  install/after-commit  install/stage
//	drop/before-commit     drop/after-commit
//	meta/before-commit     meta/after-commit
//	compact/copy           compact/before-swap   compact/after-swap
package store
