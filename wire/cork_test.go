package wire

import "testing"

func thinPair(t *testing.T) (client, server *Conn) {
	s := listen(t, Options{limits: beatless()})
	client = s.dial(t, Options{Hello: says(Hello{Role: RoleReader}), Handler: newPeer(), limits: beatless()})
	server = receive(t, s.conns)
	asleep(t, client, server)
	return client, server
}

func TestCorkedRepliesLeaveWithTheReader(t *testing.T) {
	client, server := thinPair(t)
	server.cork()
	for range 10 {
		check(t, server.Send(kindNote, []byte("corked")))
	}
	if !sleeps(server) || server.queued.Load() == 0 {
		t.Error("the writer was woken")
	}
	if server.uncork(); server.queued.Load() != 0 {
		t.Error("the messages were left to the writer")
	}
	for range 10 {
		receive(t, client.opts.Handler.(*peer).notes)
	}
}

func TestWhatIsSentWhileTheReaderWritesFollowsInOrder(t *testing.T) {
	client, server := thinPair(t)
	notes := client.opts.Handler.(*peer).notes
	server.link.writeMu.Lock() // As a full socket would.
	check(t, client.Go(kindEcho, []byte("reply"), func(reply []byte, _ error) { notes <- reply }))
	eventually(t, "the reply is being written", func() bool { return server.writingSince.Load() != 0 })
	check(t, server.Send(kindNote, []byte("later")))
	server.link.writeMu.Unlock()
	for _, want := range []string{"reply", "later"} {
		if got := receive(t, notes); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestReaderDoesNotWaitForASocketThatAStreamMayFill(t *testing.T) {
	s := listen(t, Options{limits: beatless()})
	client := s.dial(t, Options{Hello: says(Hello{Role: RoleReader}), limits: beatless()})
	server := receive(t, s.conns)
	stream, err := client.OpenStream(t.Context(), kindNote)
	check(t, err)
	defer stream.Close()
	receive(t, s.streams)
	asleep(t, client, server)
	server.link.writeMu.Lock() // As a full socket would.
	defer server.link.writeMu.Unlock()
	check(t, client.Go(kindEcho, nil, nil))
	eventually(t, "the reply is being written", func() bool { return server.writingSince.Load() != 0 })
	check(t, client.Send(kindNote, []byte("heard")))
	receive(t, s.notes)
}
