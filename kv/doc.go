// Package kv is an embeddable, distributed key-value database whose replicas
// move to where they are used.
//
// With only a directory it is a single node, as simple as a file:
//
//	db, err := kv.Open(ctx, kv.Config{Dir: "data"})
//	if err != nil {
//		return err
//	}
//	defer db.Close()
//	version, err := db.Put(ctx, "user/7", []byte("Ada"))
//
// Give [Config.Listen] and [Config.Join], and it is a member of a cluster. A
// [Config.Visitor] has no disk and no vote but still reads its hot keys from
// memory, and [Dial] makes a thin client. All are a [DB], with the same calls
// and the same promises: reads and writes are linearizable, transactions are
// strictly serializable, and a write is acknowledged only when a majority of
// its replicas have synced it.
//
// A call waits out elections and repairs until its context ends. If the context
// has no deadline, it gives up with [ErrUnavailable] after 30 seconds without
// progress. Only [DB.Lock] waits for as long as it takes.
//
// The package has no global state, logs only to [Config.Logger], and never exits
// or panics its host.
package kv
