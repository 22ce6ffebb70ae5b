package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
)

// memoryUnits has the units of --max-memory in lower case, with Kubernetes' spellings.
var memoryUnits = map[string]float64{
	"": 1, "b": 1,
	"mib": 1 << 20, "mi": 1 << 20, "gib": 1 << 30, "gi": 1 << 30,
	"mb": 1e6, "m": 1e6, "gb": 1e9, "g": 1e9,
}

// parseMemory reads a size such as 512MiB, 1.5GB or a number of bytes.
func parseMemory(text string) (int64, error) {
	digits := strings.TrimRight(text, "BGMIbgmi ")
	n, err := strconv.ParseFloat(digits, 64)
	bytes := n * memoryUnits[strings.ToLower(strings.TrimSpace(text[len(digits):]))]
	if inRange := bytes >= 1 && bytes < 1<<60; err != nil || !inRange {
		return 0, usage(fmt.Sprintf("--max-memory is a size such as 512MiB or 4GiB, not %q", text))
	}
	return int64(bytes), nil
}

// limitRuntime has Go collect garbage before the process reaches maxMemory. The rest is
// for what the runtime does not count, and for the garbage made during a collection.
func limitRuntime(maxMemory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(maxMemory / 4 * 3)
	}
}
