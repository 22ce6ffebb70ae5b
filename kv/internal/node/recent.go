package node

import "github.com/pogokv/pogokv/kv/internal/nest"

// recentEditsEach returns what each of so many replicas may keep of its latest edits. None gets
// over a quarter of the whole.
func (n *Node) recentEditsEach(replicas int) int {
	return n.Cluster.Memory().Limit.RecentEdits() / max(replicas, 4)
}

// divideRecentEdits shares the memory for recent edits among the replicas that the node has now.
func (n *Node) divideRecentEdits() {
	host := n.Cluster.Host()
	if host == nil {
		return
	}
	var replicas []*nest.Nest
	for _, g := range host.Groups() {
		if replica, ok := g.Machine().(*nest.Nest); ok {
			replicas = append(replicas, replica)
		}
	}
	for _, replica := range replicas {
		replica.LimitRecentEdits(n.recentEditsEach(len(replicas)))
	}
}
