package registry

import (
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// An Op is a kind of change to the roster.
type Op string

// The changes, with the fields of Command that each reads.
const (
	OpJoin   Op = "join"   // Member enters, and Replaces are retired.
	OpUpdate Op = "update" // Member has a new name, address or zone.
	OpFloor  Op = "floor"  // Floor is the new floor.
	OpLeave  Op = "leave"  // Member.ID is to be drained.
	OpRetire Op = "retire" // Member.ID has been drained.

	OpSurvive Op = "survive"  // SurviveZone is the new survival goal.
	OpPinNest Op = "pin-nest" // Nest belongs in Region.

	OpMakeNest      Op = "make-nest"      // Nest, which is the next number, begins on Member.ID.
	OpOpenNest      Op = "open-nest"      // Nest has these Voters, and opens if they meet the floor.
	OpAbandonNest   Op = "abandon-nest"   // Nest will never open.
	OpBeginHandover Op = "begin-handover" // Handover is asked for.
	OpEndHandover   Op = "end-handover"   // Handover is complete in both nests.

	OpCreateToken Op = "create-token" // Token is good. Host becomes the host key, if there is none.
	OpRevokeToken Op = "revoke-token" // Token is no longer good.
	OpRotate      Op = "rotate"       // Rotation takes effect, if it was offered to all Members that are up in this Round.
	OpEndRound    Op = "end-round"    // The secrets offered in Round can no longer take effect.

	OpCreateFeed Op = "create-feed" // Feed.Definition is listed.
	OpStartFeed  Op = "start-feed"  // Feed.ID has this Feed.Start.
	OpDeleteFeed Op = "delete-feed" // Feed.ID is no longer listed.
)

// A Command is one change. Applying it twice in a row does no harm, so one
// whose outcome is unknown may be sent again.
type Command struct {
	Op       Op
	Member   Member         `json:",omitzero"`
	Replaces []ident.Node   `json:",omitempty"`
	Floor    int            `json:",omitempty"`
	Nest     ident.Nest     `json:",omitempty"`
	Voters   []ident.Node   `json:",omitempty"`
	Feed     change.Feed    `json:",omitzero"`
	Handover ident.Handover `json:",omitzero"`
	Token    Token          `json:",omitzero"`
	Host     wire.Seed      `json:",omitzero"`
	Round    uint64         `json:",omitempty"`
	Rotation Rotation       `json:",omitzero"`
	Members  []ident.Node   `json:",omitempty"`

	SurviveZone bool   `json:",omitempty"`
	Region      string `json:",omitempty"`
}

// Apply returns the roster after cmd, which is r itself if nothing changes or
// cmd is refused.
func (r *Roster) Apply(cmd Command) (*Roster, error) {
	next := new(*r)
	next.Version, next.Members, next.Retired = r.Version+1, slices.Clone(r.Members), slices.Clone(r.Retired)
	var err error
	switch cmd.Op {
	case OpJoin:
		err = next.join(cmd.Member, cmd.Replaces)
	case OpUpdate:
		err = next.update(cmd.Member)
	case OpFloor:
		next.Floor, err = cmd.Floor, CheckFloor(cmd.Floor)
	case OpLeave:
		err = next.leave(cmd.Member.ID)
	case OpRetire:
		if m, _ := next.Member(cmd.Member.ID); m.Leaving {
			next.retire(m.ID)
		}
	case OpSurvive:
		next.setGoal(cmd.SurviveZone)
	case OpPinNest:
		next.pin(cmd.Nest, cmd.Region)
	case OpMakeNest:
		err = next.makeNest(cmd.Nest, cmd.Member.ID)
	case OpOpenNest:
		err = next.openNest(cmd.Nest, cmd.Voters)
	case OpAbandonNest:
		next.Nests.abandon(cmd.Nest)
	case OpBeginHandover:
		err = next.Nests.beginHandover(cmd.Handover)
	case OpEndHandover:
		next.Nests.endHandover(cmd.Handover)
	case OpCreateToken, OpRevokeToken, OpRotate, OpEndRound:
		var changed bool
		if changed, err = next.applyAccess(cmd); changed && err == nil {
			return next, nil
		}
	case OpCreateFeed:
		err = next.Catalog.Create(cmd.Feed.Definition)
	case OpStartFeed:
		next.Catalog.SetStart(cmd.Feed.ID, cmd.Feed.Start)
	case OpDeleteFeed:
		next.Catalog.Delete(cmd.Feed.ID)
	default:
		err = fmt.Errorf("%w: unknown change of membership %.20q", fault.ErrInvalid, cmd.Op)
	}
	if err != nil || next.Floor == r.Floor && slices.Equal(next.Members, r.Members) && slices.Equal(next.Catalog.Feeds, r.Catalog.Feeds) &&
		next.SurviveZone == r.SurviveZone && !next.Nests.changedSince(&r.Nests) {
		return r, err
	}
	return next, nil
}

func (r *Roster) join(m Member, replaces []ident.Node) error {
	if r.Has(m.ID) {
		return nil
	}
	if r.IsRetired(m.ID) {
		return fmt.Errorf("%w: node %v was removed from the cluster; empty its directory to join as a new node", fault.ErrInvalid, m.ID)
	}
	for _, old := range r.Conflicts(m) {
		if slices.Contains(replaces, old.ID) {
			r.retire(old.ID)
		}
	}
	if len(r.Members) >= MaxMembers {
		return fmt.Errorf("%w: a cluster has at most %d members; join as a visitor instead", fault.ErrTooLarge, MaxMembers)
	}
	err := r.checkEntry(m)
	m.Leaving = false
	r.Members = append(r.Members, m)
	return err
}

func (r *Roster) update(m Member) error {
	i := r.index(m.ID)
	if i < 0 || m.Boot < r.Members[i].Boot {
		return nil
	}
	err := r.checkEntry(m)
	m.Leaving = r.Members[i].Leaving
	r.Members[i] = m
	return err
}

func (r *Roster) checkEntry(m Member) error {
	if other, ok := r.Named(m.Name); ok && other.ID != m.ID {
		return NameTaken(other)
	}
	return m.Check()
}

// A NameTakenError refuses a node that wants another's name. It matches fault.ErrInvalid.
type NameTakenError struct{ error }

func (e NameTakenError) Unwrap() error { return e.error }

// NameTaken is the error for a node that wants the name of holder.
func NameTaken(holder Member) error {
	return NameTakenError{fmt.Errorf("%w: the name %q belongs to the node at %s; give this node another name", fault.ErrInvalid, holder.Name, holder.Addr)}
}

func (r *Roster) leave(id ident.Node) error {
	i := r.index(id)
	if i < 0 || r.Members[i].Leaving {
		return nil
	}
	r.Members[i].Leaving = true
	left := r.Staying()
	if left == 0 {
		return fmt.Errorf("%w: %s is the last member; add a node first", fault.ErrInvalid, r.Members[i].Name)
	}
	if left < r.Floor {
		return fmt.Errorf("%w: without %s the members would number %d, below the floor of %d; add a node first, or lower the floor with `kv floor %d`",
			fault.ErrInvalid, r.Members[i].Name, left, r.Floor, left)
	}
	return nil
}

func (r *Roster) retire(id ident.Node) {
	r.Members = slices.DeleteFunc(r.Members, func(m Member) bool { return m.ID == id })
	r.Retired = append(r.Retired, id)
}
