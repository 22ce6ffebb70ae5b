package wire

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"testing/iotest"
)

func FuzzFrames(f *testing.F) {
	batch := message{verbRequest, 7, 300, bytes.Repeat([]byte("ant"), 500)}.appendTo(nil)
	f.Add(appendFrame(nil, frameBatch, batch, false))
	f.Add(appendFrame(keepalive{1, 2, 3, true}.appendTo(nil), frameBatch, batch, true))
	f.Add(appendFrame(appendFrame(nil, frameBegin, []byte{0, 0, 0, 4}, false), framePiece, []byte{1, 0, 1, 0}, false))
	f.Add(appendFrame(nil, frameBegin, []byte{255, 255, 255, 255}, false))
	f.Add(appendFrame(nil, frameBatch|frameCompressed, []byte{255, 255, 255, 255, 7}, false))
	f.Fuzz(func(t *testing.T, input []byte) {
		d := decoder{r: bytes.NewReader(input), took: func(int) {}, account: unbounded{}}
		for {
			typ, payload, err := d.next()
			if err != nil {
				return
			}
			if typ == frameCredit {
				continue
			}
			if typ == frameKeepalive {
				if !bytes.HasSuffix(parseKeepalive(payload).appendTo(nil), payload) {
					t.Fatal("a keepalive does not survive a round trip")
				}
				continue
			}
			for m, rest, err := cutMessage(payload); err == nil; m, rest, err = cutMessage(rest) {
				again, _, err := cutMessage(m.appendTo(nil))
				if err != nil || again.verb != m.verb || again.kind != m.kind || again.id != m.id || !bytes.Equal(again.body, m.body) {
					t.Fatalf("%+v came back as %+v, %v", m, again, err)
				}
			}
		}
	})
}

func FuzzHandshake(f *testing.F) {
	good := bytes.NewBuffer(appendPreamble(nil, false))
	check(f, writeHello(good, Hello{RoleVisitor, 1, 2, []byte("extra")}))
	f.Add(good.Bytes())
	f.Add(append(appendPreamble(nil, false), recordRefusal, 0, 3, 1, 'n', 'o'))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := iotest.OneByteReader(bytes.NewReader(input))
		if _, err := readPreamble(r, false); err != nil {
			return
		}
		if h, err := readHello(r); err == nil {
			again := bytes.NewBuffer(appendPreamble(nil, false))
			check(t, writeHello(again, h))
			if !bytes.HasPrefix(input, again.Bytes()) {
				t.Fatalf("%+v is not what was sent", h)
			}
		}
	})
}

func FuzzPieces(f *testing.F) {
	f.Add([]byte{0, 0, 0, 2, 'h', 'i', 0, 0, 0, 0})
	f.Add([]byte{0, 0, 0, 2, 'h'})
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		_, err := io.ReadAll(&pieceReader{r: r})
		if err == nil && !bytes.HasSuffix(input[:len(input)-r.Len()], make([]byte, pieceHeaderSize)) {
			t.Fatal("io.EOF without the end marker")
		}
	})
}

func FuzzLink(f *testing.F) {
	f.Add([]byte{0, muxWindow, 0, muxSYN, 0, 0, 0, 1, 0, 0, 0, 0, 0, muxData, 0, muxFIN, 0, 0, 0, 1, 0, 0, 0, 1, 'x'})
	f.Add([]byte{0, muxData, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 'h', 'i', 0, muxData, 0, muxFIN, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, input []byte) {
		type outcome struct {
			calls, passed, err string
			streams            int
		}
		split := func(r io.Reader) (o outcome) {
			l := newTransport(t.Context(), struct {
				io.Reader
				io.Writer
			}{r, nil}, nil, 3)
			passed := make(chan []byte)
			go func() { passed <- must(io.ReadAll(&l.mux)) }()
			calls, err := io.ReadAll(l)
			l.toMux.Close()
			return outcome{string(calls), string(<-passed), fmt.Sprint(err), len(l.streams.streams)}
		}
		whole, bytewise := split(bytes.NewReader(input)), split(iotest.OneByteReader(bytes.NewReader(input)))
		if whole != bytewise || whole.streams > 3 || len(whole.calls)+len(whole.passed) > len(input) {
			t.Fatalf("whole: %+v; byte by byte: %+v", whole, bytewise)
		}
	})
}

func FuzzCredentials(f *testing.F) {
	secret := secretPrefix + "0123456789abcdefghijklmnopqrstuvwxyz"
	f.Add(secret)
	f.Add(must(NewToken(secret, true)))
	f.Fuzz(func(t *testing.T, input string) {
		_, asSecret := NodeIdentity(input)
		_, asToken := TokenIdentity(input)
		if asSecret == nil && asToken == nil {
			t.Fatal("one word is both a secret and a token")
		}
	})
}
