// Command profiled is kv with a way to take CPU profiles, for bench/peers. The HTTP port
// serves profiles only in a cluster with a secret, whose TLS would change what is measured.
//
// It listens at the Unix socket profile-PID in its working directory. A connection
// gets a profile that lasts until the caller closes its side or the command ends.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/pogokv/pogokv/cli"
)

func main() {
	l, err := net.Listen("unix", fmt.Sprint("profile-", os.Getpid()))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var server sync.WaitGroup
	server.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			record(ctx, conn)
		}
	})
	code := cli.Main(os.Args[1:])
	stop()
	l.Close()
	server.Wait()
	os.Exit(code)
}

func record(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	if err := pprof.StartCPUProfile(conn); err != nil {
		log.Fatal(err)
	}
	defer pprof.StopCPUProfile()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	_, _ = io.Copy(io.Discard, conn) // However it ends, so does the profile.
}
