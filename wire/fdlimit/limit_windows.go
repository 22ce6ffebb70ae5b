package fdlimit

import "math"

// limit is never reached: Windows does not limit a process's sockets and files together.
func limit() int { return math.MaxInt32 }
