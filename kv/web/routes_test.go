package web

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// Package kv's table of rights tries these paths with every kind of token.
func TestEveryPathThatNeedsATokenIsInTheTableOfRights(t *testing.T) {
	inTable := strings.Fields("/debug/pprof/ /metrics /v1/feeds/ /v1/kv /v1/kv/ /v1/status /v1/where /v1/where/")
	routes := newHandler(backend{}, Options{}).routes
	maps.DeleteFunc(routes, func(_ string, rt route) bool { return rt.public })
	if paths := slices.Sorted(maps.Keys(routes)); !slices.Equal(paths, inTable) {
		t.Errorf("the paths are %v, and httpCalls in kv/rights_calls_test.go has %v", paths, inTable)
	}
}
