//go:build !race

package faulttest

// parallel is how many tests run at once. They mostly wait for leases and
// elections, so it is more than there are cores.
const parallel = 8
