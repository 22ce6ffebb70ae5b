package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
)

// notifySystemd tells systemd that the node is ready, if it runs as a unit of Type=notify.
func notifySystemd(ctx context.Context, log *slog.Logger) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unixgram", socket)
	if err == nil {
		defer conn.Close()
		_, err = io.WriteString(conn, "READY=1")
	}
	if err != nil {
		log.Warn("cannot tell systemd that the node is ready", "cause", err)
	}
}
