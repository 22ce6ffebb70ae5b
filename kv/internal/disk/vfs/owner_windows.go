package vfs

// InheritOwner has nothing to do: a new file takes its directory's access list.
func InheritOwner(string) error { return nil }
