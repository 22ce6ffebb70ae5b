//go:build !race

package store

// damageStride is the step between the bits and page numbers that a test tries.
const damageStride = 1
