package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

func planIdle(l *lab) (plan, error) {
	if runtime.GOOS != "linux" {
		return plan{}, errors.New("it reads /proc, so it needs Linux")
	}
	return plan{
		title:    fmt.Sprintf("3 empty nodes, idle for %v after a rest of %v", l.load.Duration, l.load.WarmUp),
		notes:    []string{"Each figure is that of the member that uses most. CPU is a share of one core, counted in steps of 10 ms."},
		contests: []contest{{"idle", l.enter(idle, pogokv("PogoKV"), etcd())}},
	}, nil
}

func idle(t *turn, s store) ([]figure, error) {
	if _, err := s.start(t, 3, 0); err != nil {
		return nil, err
	}
	var samples [2][]usage
	for i, wait := range []time.Duration{t.load.WarmUp, t.load.Duration} {
		if err := t.sleep(wait); err != nil {
			return nil, err
		}
		for _, pid := range t.pids {
			u, err := usageOf(pid)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], u)
		}
	}
	var most usage
	for i, u := range samples[1] {
		most = usage{max(most.cpu, u.cpu-samples[0][i].cpu), max(most.resident, u.resident)}
	}
	return []figure{
		{"resident memory", mebibytes, float64(most.resident) / (1 << 20)},
		{"CPU", percent, 100 * most.cpu.Seconds() / t.load.Duration.Seconds()},
	}, nil
}

type usage struct {
	cpu      time.Duration
	resident int64 // Bytes.
}

func usageOf(pid int) (usage, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return usage{}, err
	}
	// proc(5) numbers the fields from 1. The third follows the name, in brackets.
	const first, userTicks, systemTicks, residentPages = 3, 14, 15, 24
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= residentPages-first {
		return usage{}, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	field := func(number int) int64 {
		n, bad := strconv.ParseInt(fields[number-first], 10, 64)
		err = errors.Join(err, bad)
		return n
	}
	u := usage{time.Duration(field(userTicks)+field(systemTicks)) * 10 * time.Millisecond, field(residentPages) * int64(os.Getpagesize())}
	return u, err
}
