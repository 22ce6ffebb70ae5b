package replica

import (
	"bytes"
	"encoding/hex"
	"io"
	"reflect"
	"testing"

	"github.com/klauspost/compress/zstd"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

func encode(messages ...*pb.Message) []byte {
	var w codec.Writer
	for _, m := range messages {
		new(fromRaft(0, m)).write(&w)
	}
	return w.B
}

func sampleMessage() *pb.Message {
	return &pb.Message{
		Type: pb.MsgApp.Enum(), From: new(uint64(makeID(1, 2))), To: new(uint64(makeID(2, 300))), Term: new(uint64(4)),
		LogTerm: new(uint64(3)), Index: new(uint64(6)), Commit: new(uint64(5)), Reject: new(true), RejectHint: new(uint64(9)),
		Context: []byte("context"),
		Entries: []*pb.Entry{{Index: new(uint64(7)), Term: new(uint64(4)), Type: pb.EntryConfChangeV2.Enum(), Data: []byte("data")}},
	}
}

func TestCodecCarriesEveryFieldThatTravels(t *testing.T) {
	want := sampleMessage()
	// Vote, Snapshot and Responses are for messages that never leave the node.
	const travelling, local, ofEntry = 11, 3, 4
	if want.ProtoReflect().Descriptor().Fields().Len() != travelling+local || want.Entries[0].ProtoReflect().Descriptor().Fields().Len() != ofEntry {
		t.Fatal("Raft's messages have changed; the codec must follow")
	}
	got, err := readMessages(nil, 1, 2, encode(want, want))
	if must(t, err); len(got) != 2 || !proto.Equal(got[1].toRaft(), want) {
		t.Fatalf("got %v", got)
	}
}

func TestMessagesThatWouldMisleadRaftAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*pb.Message){
		"a proposal":         func(m *pb.Message) { m.Type = pb.MsgProp.Enum() },
		"no term":            func(m *pb.Message) { m.Term = nil },
		"a gap":              func(m *pb.Message) { m.Index = new(uint64(2)) },
		"short read counter": func(m *pb.Message) { m.Type, m.Entries = pb.MsgHeartbeatResp.Enum(), nil },
	} {
		m := sampleMessage()
		spoil(m)
		if _, err := readMessages(nil, 1, 2, encode(m)); err == nil {
			t.Errorf("accepted %s", name)
		}
	}
}

var sampleConfig = encodeConfig(makeID(1, 0), Config{Voters: []ID{makeID(1, 0)}, Learners: []ID{makeID(2, 1)}, Version: 1})

func TestConfigFormatIsPinned(t *testing.T) {
	if got := hex.EncodeToString(sampleConfig); got != "80808008"+"01"+"0180808008"+"00"+"0181808010" {
		t.Fatalf("the format has changed, so old directories would be misread: %s", got)
	}
}

func sampleImage(t testing.TB) []byte {
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	must(t, err)
	defer s.Abort()
	staged, err := s.Stage(0)
	must(t, err)
	must(t, staged.Put(cells, "", nil))
	must(t, staged.Put(cells, "key", []byte("value")))
	must(t, Found(s, 1, []Founding{{Voters: []ident.Node{1}, Staged: staged}}))
	view, err := s.Tables()[0].View()
	must(t, err)
	defer view.Close()
	var image bytes.Buffer
	must(t, writeImage(&image, view, nil))
	return image.Bytes()
}

func imageRows(from io.Reader) (map[string]string, error) {
	rows := map[string]string{}
	_, err := readImage(from, func(_ store.Space, key string, value []byte) error {
		rows[key] = string(value)
		return nil
	})
	return rows, err
}

func TestCutOrAlteredImageIsRefused(t *testing.T) {
	image, want := sampleImage(t), map[string]string{"": "", "key": "value"}
	if rows, err := imageRows(bytes.NewReader(image)); err != nil || !reflect.DeepEqual(rows, want) {
		t.Fatalf("got %v, %v", rows, err)
	}
	for i := range image {
		if _, err := imageRows(bytes.NewReader(image[:i])); err == nil {
			t.Errorf("accepted the first %d bytes", i)
		}
		altered := bytes.Clone(image)
		altered[i] ^= 1
		if rows, err := imageRows(bytes.NewReader(altered)); err == nil && !reflect.DeepEqual(rows, want) {
			t.Errorf("accepted a change at byte %d", i)
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(encode(sampleMessage()))
	f.Fuzz(func(t *testing.T, body []byte) {
		messages, err := readMessages(nil, 1, 2, body)
		if err != nil {
			return
		}
		for _, m := range messages {
			if again, err := readMessages(nil, 1, 2, encode(m.toRaft())); err != nil || !proto.Equal(again[0].toRaft(), m.toRaft()) {
				t.Fatalf("%v did not survive a round trip: %v", m.toRaft(), err)
			}
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add(sampleConfig)
	f.Fuzz(func(t *testing.T, b []byte) {
		if id, c, err := decodeConfig(b); err == nil {
			if _, again, err := decodeConfig(encodeConfig(id, c)); err != nil || !reflect.DeepEqual(again, c) {
				t.Fatalf("%+v did not survive a round trip: %v", c, err)
			}
		}
	})
}

// A tape is a connection that plays bytes back and records what it is sent.
type tape struct{ bytes.Buffer }

func (*tape) Close() error { return nil }

// FuzzImage takes its input both as a stream's bytes and as an image's chunks.
func FuzzImage(f *testing.F) {
	image := sampleImage(f)
	var pieces tape
	s := newStream(f.Context(), &pieces)
	must(f, s.writeImage(bytes.NewReader(image)))
	s.close()
	f.Add(pieces.Bytes())
	chunks, err := zstd.DecodeTo(nil, image)
	must(f, err)
	f.Add(chunks)
	f.Fuzz(func(t *testing.T, b []byte) {
		s := newStream(t.Context(), &tape{*bytes.NewBuffer(b)})
		defer s.close()
		for _, from := range []io.Reader{s, bytes.NewReader(zstd.EncodeTo(nil, b))} {
			head, err := readImage(from, func(store.Space, string, []byte) error { return nil })
			if err == nil && (head.index == 0 || len(head.config.Voters) == 0) {
				t.Fatalf("accepted %+v", head)
			}
		}
	})
}
