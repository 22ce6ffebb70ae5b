// Package registry keeps the roster: who the members are, where they are, the
// floor, the survival goal, the nests, the feeds and the tokens. It is the state of one Raft group,
// off the data path.
package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

const (
	// MaxMembers bounds the roster. Every member connects to every other.
	MaxMembers = 1024
	// maxLabel bounds a name, a zone or an address, in bytes.
	maxLabel = 255
)

// A Member is one entry of the roster.
type Member struct {
	ID      ident.Node
	Name    string
	Addr    string `json:",omitempty"` // Empty for a node without a port.
	Zone    string `json:",omitempty"`
	Boot    uint64 // The start at which the member wrote this entry.
	Leaving bool   `json:",omitempty"`
}

// Check refuses labels that would not survive a terminal or a log line.
func (m Member) Check() error {
	if m.ID == 0 || m.ID>>ident.MemberBits != 0 || m.Name == "" {
		return fmt.Errorf("%w: a member needs an id and a name", fault.ErrInvalid)
	}
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	for _, label := range []string{m.Name, m.Zone, m.Addr} {
		if len(label) > maxLabel || !utf8.ValidString(label) || strings.ContainsFunc(label, unprintable) {
			return fmt.Errorf("%w: %.40q: a name, zone or address must be printable text of at most %d bytes", fault.ErrInvalid, label, maxLabel)
		}
	}
	return nil
}

// CheckFloor refuses a floor that no cluster could meet.
func CheckFloor(n int) error {
	if n < 1 || n > MaxMembers {
		return fmt.Errorf("%w: the floor must be between 1 and %d, not %d", fault.ErrInvalid, MaxMembers, n)
	}
	return nil
}

// A Roster is never changed once made, so it may be shared freely. Of two
// rosters of one cluster, the one with the greater Version is the later.
type Roster struct {
	Version uint64
	// Protocol is the version that the cluster speaks. Use Speaks to read it.
	Protocol wire.Version `json:",omitempty"`
	Floor    int
	Members  []Member       // In the order in which they joined. Names are unique.
	Retired  []ident.Node   `json:",omitempty"` // Former members, which may never return.
	Nests    Nests          `json:",omitzero"`
	Catalog  change.Catalog `json:",omitzero"`
	Access   Access         `json:",omitzero"`
	// SurviveZone says that the survival goal is a zone, and not a region. Nests are then pinned to regions.
	SurviveZone bool `json:",omitempty"`
}

// upgradedProtocol is what a cluster of the first release speaks once it is upgraded.
const upgradedProtocol = 2

// Speaks returns the version of the protocol that the cluster speaks.
func (r *Roster) Speaks() wire.Version { return cmp.Or(r.Protocol, upgradedProtocol) }

// Member finds a member by its id.
func (r *Roster) Member(id ident.Node) (Member, bool) {
	if i := r.index(id); i >= 0 {
		return r.Members[i], true
	}
	return Member{}, false
}

// Has reports whether id is a member.
func (r *Roster) Has(id ident.Node) bool { return r.index(id) >= 0 }

// Named finds a member by its name.
func (r *Roster) Named(name string) (Member, bool) {
	for _, m := range r.Members {
		if m.Name == name {
			return m, true
		}
	}
	return Member{}, false
}

// IsRetired reports whether id was a member once.
func (r *Roster) IsRetired(id ident.Node) bool { return slices.Contains(r.Retired, id) }

// Staying counts the members that are not leaving.
func (r *Roster) Staying() (n int) {
	for _, m := range r.Members {
		if !m.Leaving {
			n++
		}
	}
	return n
}

// Conflicts lists the other members that have m's name or address.
func (r *Roster) Conflicts(m Member) (conflicts []Member) {
	for _, old := range r.Members {
		if old.ID != m.ID && (old.Name == m.Name || old.Addr != "" && old.Addr == m.Addr) {
			conflicts = append(conflicts, old)
		}
	}
	return conflicts
}

func (r *Roster) index(id ident.Node) int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id })
}
