package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// A joinList is the addresses that a node was told to join, each of which may be
// a DNS name for several nodes.
type joinList struct {
	entries []string
	lookup  func(ctx context.Context, host string) ([]string, error)
}

// A resolved is one entry of the join list, with the addresses that it has now.
type resolved struct {
	entry string
	addrs []string
	err   error // Why it has none.
}

// isName reports whether entry has a host name, which may gain addresses at any time.
func isName(entry string) bool {
	host, _, err := net.SplitHostPort(entry)
	if err != nil || host == "" || strings.EqualFold(host, "localhost") {
		return false
	}
	_, err = netip.ParseAddr(host)
	return err != nil
}

// defaultLookup uses the system's resolver. Under a dialer of the user's own, names
// may mean something else, so they are passed on unresolved. With Expect they are
// resolved where the system knows them, since every address then has to be found.
func defaultLookup(o Options) func(context.Context, string) ([]string, error) {
	if o.DialContext == nil {
		return net.DefaultResolver.LookupHost
	}
	return func(ctx context.Context, host string) ([]string, error) {
		if o.Expect > 0 {
			if ips, err := net.DefaultResolver.LookupHost(ctx, host); err == nil {
				return ips, nil
			}
		}
		return []string{host}, nil
	}
}

func (l joinList) resolve(ctx context.Context, entry string) resolved {
	if !isName(entry) {
		return resolved{entry: entry, addrs: []string{entry}}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	host, port, _ := net.SplitHostPort(entry)
	ips, err := l.lookup(ctx, host)
	r := resolved{entry: entry, err: err}
	for _, ip := range ips {
		r.addrs = append(r.addrs, net.JoinHostPort(ip, port))
	}
	slices.Sort(r.addrs)
	return r
}

// each calls visit for every address of every entry, all at once, and waits.
func (l joinList) each(ctx context.Context, visit func(addr string)) {
	var visits sync.WaitGroup
	for _, entry := range l.entries {
		visits.Go(func() {
			for _, addr := range l.resolve(ctx, entry).addrs {
				visits.Go(func() { visit(addr) })
			}
		})
	}
	visits.Wait()
}

// watch sends the addresses of one entry. For a name it does so until ctx ends.
func (l joinList) watch(ctx context.Context, entry string, lookups chan<- resolved) {
	for {
		select {
		case lookups <- l.resolve(ctx, entry):
		case <-ctx.Done():
		}
		if !isName(entry) || !sleep(ctx, searchEvery, nil) {
			return
		}
	}
}
