package replica

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"time"
)

// readCoreTime asks Linux. Other systems have no such file.
func readCoreTime() coreTime {
	f, err := os.Open("/proc/stat")
	if err != nil {
		return coreTime{}
	}
	defer f.Close()
	return scanCoreTime(bufio.NewReader(f))
}

// scanCoreTime reads the first line of /proc/stat, which is in hundredths of a second.
func scanCoreTime(r io.Reader) coreTime {
	var user, nice, system, idle, disk, hard, soft, stolen int64
	if _, err := fmt.Fscanf(r, "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &disk, &hard, &soft, &stolen); err != nil {
		return coreTime{}
	}
	const unit = 10 * time.Millisecond
	return coreTime{all: time.Duration(user+nice+system+idle+disk+hard+soft+stolen) * unit, idle: time.Duration(idle+disk) * unit}
}
