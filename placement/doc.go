// Package placement makes every decision about where PogoKV keeps its cells.
//
// It follows the Pogo-ant algorithm of Abdul-Wahid, Andonie, Lemley, Schwing
// and Widger, and keeps their words. It has five parts:
//
//   - A [Colony] is one node's side. It has an access counter for each cell that
//     the node uses, joins the cells that it holds into ants, feeds the ants, and
//     splits the hungry ones to find superfluous copies and cells to send home.
//   - A [Ledger] is a keeper's side. It counts each node's reads and writes of a
//     cell, decides who gets a copy, and swarms cells toward their writers. It follows
//     steady, quick or eager ants, by what their advice has lately been worth.
//   - A [Patronage] tells whether one member has nearly all the writers, so that
//     whole nests should go to it.
//   - [PlanFloor] keeps every nest at the replication floor, and spreads replicas
//     and keepers over members and zones.
//   - [PlanNests] and [NextHandover] make a nest for each member, and even out
//     the hashes for which the nests are home.
//
// The package is pure: it does no I/O, reads no clock, starts no goroutine and
// imports only the standard library. Equal calls give equal answers. The answers
// are advice, so a bad one can cost time but never data. A Colony or Ledger is
// not safe for concurrent use.
package placement

// A Node identifies a member or a visitor. Zero means none.
type Node uint64
