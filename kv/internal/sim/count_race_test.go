//go:build race

package sim

// The race detector makes a schedule about ten times as slow.
const usualCount = 16
