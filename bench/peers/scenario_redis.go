package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
)

const benchmarkFlags = "-t set,get -P 16 -r 100000"

func planRedis(l *lab) (plan, error) {
	program, err := exec.LookPath("redis-benchmark")
	if err != nil {
		program, err = exec.LookPath("valkey-benchmark")
	}
	peer := redis()
	if err != nil || peer.start == nil {
		return plan{}, errors.New("it needs redis-benchmark and redis-server, or their Valkey namesakes, on the PATH")
	}
	peer.weaker = "" // PogoKV is one node here too.
	ours := entrant{name: "PogoKV", measure: func(t *turn) ([]figure, error) {
		sites, err := t.sites(1, 0)
		if err == nil {
			err = serveKV(t, sites, "--redis", sites[0].client)
		}
		if err != nil {
			return nil, err
		}
		return redisBenchmark(t, program, sites[0].client)
	}}
	return plan{
		title: fmt.Sprintf("One node, redis-benchmark %s -n %d", benchmarkFlags, l.requests),
		notes: []string{"Every write is synced (appendfsync always). A run of a fifth as many requests comes first, and is not counted."},
		contests: []contest{{"pipelined", append([]entrant{ours}, l.enter(func(t *turn, s store) ([]figure, error) {
			conns, err := s.start(t, 1, 0)
			if err != nil {
				return nil, err
			}
			return redisBenchmark(t, program, conns[0].(redisConn).addr)
		}, peer)...)}},
	}, nil
}

func redisBenchmark(t *turn, program, addr string) (figures []figure, err error) {
	host, port, _ := net.SplitHostPort(addr)
	var out []byte
	for _, requests := range []int{t.requests / 5, t.requests} {
		var complaints bytes.Buffer
		cmd := exec.CommandContext(t.ctx, program, append(strings.Fields(benchmarkFlags), "-h", host, "-p", port, "-n", strconv.Itoa(requests), "--csv")...)
		cmd.Stderr = &complaints
		if out, err = cmd.Output(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", program, err, &complaints)
		}
	}
	records, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
	for _, record := range records {
		if len(record) > 1 && (record[0] == "SET" || record[0] == "GET") {
			rate, bad := strconv.ParseFloat(record[1], 64)
			figures, err = append(figures, figure{record[0] + " a second", perSecond, rate}), errors.Join(err, bad)
		}
	}
	if err != nil || len(figures) != 2 {
		return nil, errors.Join(err, fmt.Errorf("%s printed %q", program, out))
	}
	return figures, nil
}
