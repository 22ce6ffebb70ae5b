// Package wal is the append-only log that all Raft groups of a node share, so
// that one write and one sync serve them all.
//
// # Format, version 2
//
// The log is a folder of segments, named by their number in 16 hex digits and
// ".log". A segment has its full size before it is used, so that a sync has no
// file metadata to write: it is filled with zeros, or is one that was cut, under
// a new number and salt. It grows only if the next one is not ready or a batch
// is larger than it. Fixed-width numbers are little-endian, and every
// checksum is CRC-32C. A segment begins:
//
//	0   8  "PogoWAL" and the version, one byte
//	8   8  salt, drawn at random
//	16  8  size of the file when it was made
//	24  4  zero
//	28  4  checksum of the 28 bytes above
//
// Batches follow, each padded with zeros to a multiple of 8 bytes:
//
//	0   8  sequence number: 1 in a new log, and then one more each time
//	8   8  number of the oldest segment that is still needed
//	16  8  length of the body
//	24  4  checksum of the body
//	28  4  checksum of the salt, this batch's offset (8 bytes) and the above
//	32     body: any number of records
//
// The first field is stored XOR the salt, and the second XOR the salt with its
// halves swapped. Version 1 lacks only that. Its segments are read and filled as
// they are, and the next one is of version 2.
//
// A record is made of unsigned varints, unless it says otherwise:
//
//	nest, Raft id, term, vote, commit index
//	whole (one byte, 0 or 1), and if 1: base index, base term
//	count of entries, and if not 0: index of the first
//	for each entry: term, Raft entry type (one byte), length, data
//
// A whole record replaces all that the log said of its replica, and its entries
// follow the base. Any other record replaces the entries from its first on. A
// replica's state begins at a whole record; those before it have been cut.
//
// # Damage
//
// A batch is written only once the one before it is synced. So a bad batch with
// no sound header after it was torn by a crash and never acknowledged, and is
// dropped. Anything else is damage, and is refused. So that damage to the last
// batch is not taken for a tear, each sync is followed by an end mark: the header of
// an empty batch with a wrong body checksum, which the next batch overwrites. The
// mark is not synced, so a loss of power may take it. An empty batch follows each
// cut and each clean close.
//
// To tell a tear from damage, Open looks for a sound header at each offset after the
// bad batch. Users' values lie there, from the torn batch and from the segment's earlier
// use. If one looked like a header, a sound log would be refused. So checksums include a
// random salt, which leaves each offset a chance of one in 2^64 at most.
package wal
