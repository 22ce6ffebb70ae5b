//go:build race

package store

// The race detector needs only a sample of the damage, and makes each try ten times as slow.
const damageStride = 13
