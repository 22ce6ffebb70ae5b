package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

// useProfiledKV makes the turn run a kv program that can be profiled, if -cpuprofile asks for that.
func (t *turn) useProfiledKV() error {
	if t.profiles == "" {
		return nil
	}
	program, err := t.build(module, module+"/cli/internal/profiled")
	t.useKV(program, t.profiles)
	return err
}

// profiledNodes is s with servers that can be profiled.
func profiledNodes(s store) store {
	start := s.start
	s.start = func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		if err := t.useProfiledKV(); err != nil {
			return nil, err
		}
		return start(t, nodes, rtt)
	}
	return s
}

// profile calls work. If the store is PogoKV and -cpuprofile is set, it meanwhile records this
// process in ROW.pprof, and each server in ROW-n1.pprof and so on.
func (t *turn) profile(row, storeID string, work func() error) (err error) {
	if t.profiles == "" || storeID != "pogokv" {
		return work()
	}
	file, err := t.createProfile(row)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	for i, pid := range t.pids {
		finish, failed := t.profileProcess(fmt.Sprintf("%s-n%d", row, i+1), pid)
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, finish()) }()
	}
	return work()
}

// profileProcess starts a profile of a run of cli/internal/profiled. It lasts until finish is
// called or the process ends.
func (t *turn) profileProcess(name string, pid int) (finish func() error, err error) {
	var conn *net.UnixConn
	if err := t.await(func(context.Context) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(t.data, fmt.Sprint("profile-", pid))})
		return err
	}); err != nil {
		return nil, err
	}
	t.closeAtEnd(conn)
	file, err := t.createProfile(name)
	if err != nil {
		return nil, err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(file, conn)
		copied <- errors.Join(err, file.Close())
	}()
	return func() error {
		_ = conn.CloseWrite() // It may fail if the process has ended, which ends the profile too.
		return <-copied
	}, nil
}

func (t *turn) createProfile(name string) (*os.File, error) {
	if err := os.MkdirAll(t.profiles, 0o777); err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(t.profiles, name+".pprof"))
}
