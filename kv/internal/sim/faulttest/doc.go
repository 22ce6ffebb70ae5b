// Package faulttest holds only tests. They put whole nodes, in one process,
// through crashes, power cuts, bad clocks, damaged files, failing disks and
// overload, and check that the database keeps its promises.
//
// It may import kv, kvtest and the packages beside it. Nothing imports it.
package faulttest
