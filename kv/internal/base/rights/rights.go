// Package rights says what the holder of a token may do. It decides, and does no I/O.
package rights

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A Level is a kind of access. Each includes those before it, and zero allows nothing.
// The numbers are stored.
type Level int

// The levels.
const (
	Metrics Level = iota + 1
	Read
	Write
	Manage // Only the secret gives it.
)

// The names under which the two plain tokens are listed, revoked and logged.
const (
	PlainWriter = "read-write"
	PlainReader = "read-only"
)

// Rights are what one token allows.
type Rights struct {
	Name     string
	Level    Level
	Prefixes []string `json:",omitempty"` // In order. None means every key.
}

var (
	// Secret is the rights of whoever has shown the secret.
	Secret = Rights{Name: "secret", Level: Manage}
	// Local is those of a caller that needs no credential: the node's own process, or
	// any client of a port without a secret.
	Local = Rights{Name: "none", Level: Manage}
)

const (
	maxName        = 64
	maxPrefixes    = 64
	maxPrefixBytes = 2048 // Of all prefixes together.
	nameLetters    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@"
)

// Check refuses rights that no named token may have.
func (r Rights) Check() error {
	var why string
	switch {
	case r.Name == "" || len(r.Name) > maxName || strings.Trim(r.Name, nameLetters) != "":
		why = fmt.Sprintf("a token's name has 1 to %d letters, digits and any of . _ - @, unlike %.70q", maxName, r.Name)
	case slices.Contains([]string{PlainWriter, PlainReader, Secret.Name, Local.Name}, r.Name):
		why = fmt.Sprintf("the name %q is reserved; choose another", r.Name)
	case r.Level < Metrics || r.Level > Write:
		why = "a token is read-write, read-only or for metrics"
	case r.Level == Metrics && r.Limited():
		why = "a token for metrics reaches no keys, so it takes no prefix"
	case len(r.Prefixes) > maxPrefixes || len(strings.Join(r.Prefixes, "")) > maxPrefixBytes:
		why = fmt.Sprintf("a token has at most %d prefixes, of %d bytes together", maxPrefixes, maxPrefixBytes)
	case slices.Contains(r.Prefixes, ""):
		why = "a prefix is empty; for a token that reaches every key, give none"
	case slices.ContainsFunc(r.Prefixes, func(p string) bool { return !utf8.ValidString(p) }):
		why = "a prefix must be UTF-8"
	case !slices.IsSorted(r.Prefixes):
		why = "the prefixes are out of order"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", fault.ErrInvalid, why)
}

// Limited reports whether some keys are out of reach.
func (r Rights) Limited() bool { return len(r.Prefixes) > 0 }

// Sees reports whether the key may be read.
func (r Rights) Sees(key string) bool {
	return r.Level >= Read && (!r.Limited() || slices.ContainsFunc(r.Prefixes, func(p string) bool { return strings.HasPrefix(key, p) }))
}

// Need returns fault.ErrDenied unless the rights include level.
func (r Rights) Need(level Level) error {
	switch {
	case r.Level >= level:
		return nil
	case level == Manage:
		return fmt.Errorf("%w: this takes the cluster's secret, and a token is not enough", fault.ErrDenied)
	case r.Level == Read:
		return fmt.Errorf("%w: the token is read-only", fault.ErrDenied)
	default:
		return fmt.Errorf("%w: the token is only for metrics", fault.ErrDenied)
	}
}

// NeedKey is Need for one key.
func (r Rights) NeedKey(level Level, key string) error {
	if err := r.Need(level); err != nil || r.Sees(key) {
		return err
	}
	return fmt.Errorf("%w: the key %.100q is outside the prefixes of the token %s", fault.ErrDenied, key, r.Name)
}

// NeedRange is Need for every key that could be in a range. The zero range is all keys.
func (r Rights) NeedRange(level Level, keys cell.Range) error {
	parts := r.Clip(keys)
	if err := r.Need(level); err != nil || isEmpty(keys) || len(parts) == 1 && parts[0] == keys {
		return err
	}
	return fmt.Errorf("%w: this reaches keys outside the prefixes of the token %s", fault.ErrDenied, r.Name)
}

// NeedRanges returns fault.ErrDenied unless the rights allow a commit to check these ranges, or to delete them.
func (r Rights) NeedRanges(ranges *cell.Ranges) error {
	level := Read
	if ranges.Deletes {
		level = Write
	}
	for _, keys := range ranges.Keys {
		if err := r.NeedRange(level, keys); err != nil {
			return err
		}
	}
	return nil
}

// NeedOps returns fault.ErrDenied unless the rights allow all of a user's ops.
func (r Rights) NeedOps(ops []cell.Op) error {
	for i := range ops {
		level := Manage // The keepers' own actions, and any that has no rule here.
		switch ops[i].Action {
		case cell.Check, cell.Fetch:
			level = Read
		case cell.Put, cell.Delete, cell.Add, cell.Adjust:
			level = Write
		}
		if err := r.NeedKey(level, ops[i].Key); err != nil {
			return err
		}
	}
	return nil
}

// Clip returns the parts of a range that lie within the prefixes: in order, apart, and not empty.
func (r Rights) Clip(keys cell.Range) (parts []cell.Range) {
	if !r.Limited() {
		return []cell.Range{keys}
	}
	for _, p := range r.Prefixes {
		// No byte of UTF-8 is 0xff, so the last can always be raised.
		part := cell.Range{Start: max(p, keys.Start), End: p[:len(p)-1] + string([]byte{p[len(p)-1] + 1})}
		if keys.End != "" {
			part.End = min(part.End, keys.End)
		}
		switch last := len(parts) - 1; {
		case isEmpty(part):
		case last >= 0 && part.Start <= parts[last].End:
			parts[last].End = max(parts[last].End, part.End)
		default:
			parts = append(parts, part)
		}
	}
	return parts
}

func isEmpty(r cell.Range) bool { return r.End != "" && r.Start >= r.End }
