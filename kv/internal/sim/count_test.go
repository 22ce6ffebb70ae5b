//go:build !race

package sim

const usualCount = 200
