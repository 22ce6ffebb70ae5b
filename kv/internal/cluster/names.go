package cluster

import (
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Member returns the member with an id. One that is not listed is not Up.
func (v View) Member(id ident.Node) (MemberView, bool) {
	for _, m := range v.Members {
		if m.ID == id {
			return m, true
		}
	}
	return MemberView{}, false
}

// Name returns what to call any node in a report, and "" for nobody.
func (v View) Name(id ident.Node) string {
	m, listed := v.Member(id)
	switch {
	case listed || id == 0:
		return m.Name
	case id.IsVisitor():
		return fmt.Sprintf("visitor-%06x", uint64(id)&0xffffff)
	}
	return defaultName(id)
}

// Names returns the sorted names of nodes. It is never nil.
func (v View) Names(nodes []ident.Node) []string {
	names := make([]string, len(nodes))
	for i, id := range nodes {
		names[i] = v.Name(id)
	}
	slices.Sort(names)
	return names
}
