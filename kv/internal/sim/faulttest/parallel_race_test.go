//go:build race

package faulttest

// parallel is lower under the race detector, where the tests have less to wait for
// and more to do.
const parallel = 4
