package web

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/kv"
)

// etag is the entity tag of a cell at version v.
func etag(v kv.Version) string { return `"` + strconv.FormatUint(uint64(v), 10) + `"` }

// A tagSet is the content of an If-Match or an If-None-Match header.
type tagSet struct {
	given    bool
	star     bool
	versions []kv.Version
}

// has reports whether the set names a key at version v, which is 0 if absent.
func (s tagSet) has(v kv.Version) bool { return v != 0 && (s.star || slices.Contains(s.versions, v)) }

// parseTags reads a list of entity tags. A tag that is no version matches nothing.
// Neither does a weak tag (W/"17"), unless weak is set.
func parseTags(lines []string, weak bool) (set tagSet, ok bool) {
	set.given = len(lines) > 0
	rest := strings.Trim(strings.Join(lines, ","), " \t,")
	if rest == "*" {
		set.star = true
		return set, true
	}
	if set.given && rest == "" {
		return set, false // Most likely an unset shell variable, so it must not mean "no condition".
	}
	for rest != "" {
		var isWeak, opened, closed bool
		var tag string
		rest, isWeak = strings.CutPrefix(rest, "W/")
		rest, opened = strings.CutPrefix(rest, `"`)
		if tag, rest, closed = strings.Cut(rest, `"`); !opened || !closed {
			return set, false
		}
		n, _ := strconv.ParseUint(tag, 10, 64)
		if v := kv.Version(n); v != 0 && etag(v) == `"`+tag+`"` && (weak || !isWeak) {
			set.versions = append(set.versions, v)
		}
		rest = strings.TrimLeft(rest, " \t,")
	}
	return set, true
}

// A condition is what a request demands of its key's version.
type condition struct{ match, noneMatch tagSet }

func parseCondition(header http.Header) (condition, error) {
	match, matchOK := parseTags(header.Values("If-Match"), false)
	noneMatch, noneOK := parseTags(header.Values("If-None-Match"), true)
	if !matchOK || !noneOK {
		return condition{}, invalid(`If-Match and If-None-Match take * or an ETag with its quotes, such as "17"`)
	}
	return condition{match, noneMatch}, nil
}

func (c condition) matches(v kv.Version) bool { return !c.match.given || c.match.has(v) }

// option returns the one option that stands for the condition, if there is one.
func (c condition) option() (kv.WriteOption, bool) {
	switch {
	case c.noneMatch.given:
		return kv.IfAbsent(), c.noneMatch.star && !c.match.given
	case c.match.star:
		return kv.IfExists(), true
	case len(c.match.versions) == 1:
		return kv.IfVersion(c.match.versions[0]), true
	}
	return kv.WriteOption{}, false
}

// apply calls write so that it takes effect only while the condition holds.
func (c condition) apply(ctx context.Context, db *kv.DB, key string, write func(...kv.WriteOption) error) error {
	if !c.match.given && !c.noneMatch.given {
		return write()
	}
	if opt, ok := c.option(); ok {
		return write(opt)
	}
	// No single option fits. Read the version, test it here, and write only if it is unchanged.
	for ctx.Err() == nil {
		cell, err := db.Get(ctx, key)
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		if !c.matches(cell.Version) || c.noneMatch.has(cell.Version) {
			return kv.ErrConditionFailed
		}
		if err := write(kv.IfVersion(cell.Version)); !errors.Is(err, kv.ErrConditionFailed) {
			return err
		}
	}
	return unavailable("the key kept changing, and nothing was written")
}
