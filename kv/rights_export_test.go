package kv

// DropOwnGuard makes a visitor with a token send whatever it is asked to, so that only
// the members' checks remain.
func DropOwnGuard(visitor *DB) { visitor.service = visitor.node }

// FeedsHeardOf counts the feeds whose definitions the members have sent to a node.
func FeedsHeardOf(db *DB) int { return len(db.node.Cluster.Catalog().Feeds) }
