package cluster

// Pass passes a crash point of the layers above, and reports whether the node
// lives on.
func (c *Cluster) Pass(name string) bool { return c.point(name) == nil }
