package registry

import (
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/placement"
)

// A NestState is how far a nest has come. Only a nest that is being made changes state.
type NestState string

// The states of a nest.
const (
	Making    NestState = "making"    // It is growing to the floor, and holds no cells.
	Open      NestState = "open"      // It may hold cells, and be home to keys.
	Abandoned NestState = "abandoned" // It never opened, and its replicas are dropped.
)

// A Nest is the registry's entry for one nest.
type Nest struct {
	State NestState
	// Founder is the first voter of a nest that is being made.
	Founder ident.Node `json:",omitempty"`
	// Opening is the count of openings once this nest had opened. It is zero for
	// the nests with which the cluster was founded.
	Opening uint64 `json:",omitempty"`
	// A nest that is Pinned belongs in Region, whoever keeps it for the moment.
	Pinned bool   `json:",omitempty"`
	Region string `json:",omitempty"`
}

// Nests is the part of a roster that describes the nests. Its slices are never changed.
type Nests struct {
	List []Nest // By number. A number is never reused.
	// Openings counts the nests that have opened since the founding, in any order.
	Openings uint64 `json:",omitempty"`
	// Homes is a hint, since the nests' own state decides. It changes when a handover has ended.
	Homes ident.Homes
	// Handovers lists those that were asked for and have not ended, oldest first.
	Handovers    []ident.Handover `json:",omitempty"`
	LastHandover uint64           `json:",omitempty"` // The number of the latest that was asked for.
}

// FoundingNests returns the nests of a cluster that is founded with that many, of which the
// first few are homes.
func FoundingNests(homes, nests int) Nests {
	return Nests{List: slices.Repeat([]Nest{{State: Open}}, nests), Homes: ident.FoundingHomes(homes)}
}

// WithFounded returns r with its nests filled in, if the first release stored it and so listed none.
func (r *Roster) WithFounded(founded int) *Roster {
	if r == nil || len(r.Nests.List) > 0 {
		return r
	}
	filled := *r
	filled.Nests = FoundingNests(founded, founded)
	return &filled
}

// State returns the state of a nest, or "" if it is not listed.
func (n *Nests) State(id ident.Nest) NestState {
	if int(id) >= len(n.List) {
		return ""
	}
	return n.List[id].State
}

// IsOpen reports whether a nest may hold cells.
func (n *Nests) IsOpen(id ident.Nest) bool { return n.State(id) == Open }

// In lists the nests that are in a state, by number.
func (n *Nests) In(state NestState) (ids []ident.Nest) {
	for id, nest := range n.List {
		if nest.State == state {
			ids = append(ids, ident.Nest(id))
		}
	}
	return ids
}

func (n *Nests) set(id ident.Nest, nest Nest) {
	n.List = slices.Clone(n.List)
	n.List[id] = nest
}

func (r *Roster) makeNest(id ident.Nest, founder ident.Node) error {
	switch m, isMember := r.Member(founder); {
	case int(id) < len(r.Nests.List):
		return nil
	case int(id) > len(r.Nests.List) || id >= ident.MaxNests:
		return fmt.Errorf("%w: the next nest cannot have the number %d", fault.ErrInvalid, id)
	case !isMember || m.Leaving:
		return fmt.Errorf("%w: node %v cannot begin a nest, as it is not a member that stays", fault.ErrInvalid, founder)
	}
	r.Nests.List = append(slices.Clip(r.Nests.List), Nest{State: Making, Founder: founder})
	m, _ := r.Member(founder)
	r.pin(id, placement.RegionOf(m.Zone))
	return nil
}

// MeetsFloor reports whether enough of a nest's voters are members that stay: as many as
// the floor, or all such members if they are fewer.
func (r *Roster) MeetsFloor(voters []ident.Node) bool {
	staying := 0
	for _, m := range r.Members {
		if !m.Leaving && slices.Contains(voters, m.ID) {
			staying++
		}
	}
	return staying >= min(r.Floor, r.Staying())
}

func (r *Roster) openNest(id ident.Nest, voters []ident.Node) error {
	if r.Nests.State(id) != Making {
		return nil
	}
	if !r.MeetsFloor(voters) {
		return fmt.Errorf("%w: nest %d cannot open below the floor of %d", fault.ErrInvalid, id, r.Floor)
	}
	r.Nests.Openings++
	nest := r.Nests.List[id]
	nest.State, nest.Founder, nest.Opening = Open, 0, r.Nests.Openings
	r.Nests.set(id, nest)
	return nil
}

func (n *Nests) abandon(id ident.Nest) {
	if n.State(id) == Making {
		n.set(id, Nest{State: Abandoned})
	}
}

func (n *Nests) beginHandover(h ident.Handover) error {
	switch {
	case slices.Contains(n.Handovers, h):
		return nil
	case h.Number != n.LastHandover+1:
		return fmt.Errorf("%w: the next handover has the number %d, not %d", fault.ErrInvalid, n.LastHandover+1, h.Number)
	case h.From == h.To || !n.IsOpen(h.From) || !n.IsOpen(h.To):
		return fmt.Errorf("%w: a handover needs two open nests, and not %d and %d", fault.ErrInvalid, h.From, h.To)
	case !n.Homes.Share(h.From).Covers(h.Hashes):
		return fmt.Errorf("%w: nest %d is not the home of %v", fault.ErrInvalid, h.From, h.Hashes)
	case slices.ContainsFunc(n.Handovers, func(other ident.Handover) bool { return other.Hashes.Overlaps(h.Hashes) }):
		return fmt.Errorf("%w: some of %v is already being handed over", fault.ErrInvalid, h.Hashes)
	}
	n.Handovers, n.LastHandover = append(slices.Clip(n.Handovers), h), h.Number
	return nil
}

func (n *Nests) endHandover(h ident.Handover) {
	if i := slices.Index(n.Handovers, h); i >= 0 {
		n.Handovers, n.Homes = slices.Delete(slices.Clone(n.Handovers), i, i+1), n.Homes.After(h)
	}
}

// changedSince reports whether a command has made n out of before. Each changes one of these.
func (n *Nests) changedSince(before *Nests) bool {
	return !slices.Equal(n.List, before.List) || !slices.Equal(n.Handovers, before.Handovers)
}
