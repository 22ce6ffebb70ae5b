//go:build !linux

package cli

import "os"

// closedUnread is false where a writer cannot ask how much of a pipe is unread.
func closedUnread(*os.File) bool { return false }
