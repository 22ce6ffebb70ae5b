package kv

// DropOwnGuard makes a visitor with a token send whatever it is asked to, so that only
// the members' checks remain.
func DropOwnGuard(visitor *DB) { visitor.service = visitor.node }
