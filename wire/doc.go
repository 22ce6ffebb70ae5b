// Package wire carries messages, calls and streams between two processes over
// one TCP connection. It knows nothing of what they mean.
//
// [Dial] and [Serve] make a [Conn]. A [Mesh] keeps one Conn to each of a set of
// peers. With an [Identity], everything after the preamble is TLS 1.3.
//
// # Handshake
//
// Numbers are big-endian and widths are in bytes. Each end starts with a
// preamble, which shares a write with what follows it:
//
//	+------------+------------------+-----------+------------------+
//	| "PogoKV" 6 | newest version 2 | secured 1 | oldest version 2 |
//	+------------+------------------+-----------+------------------+
//
// The preamble of version 1 ends before the oldest version.
//
// The dialler then sends a hello. The listener answers with a hello or a
// refusal, and the dialler ends with a refusal or a consent: an empty record which
// says that it accepts the listener's hello. Dial returns after
// one round trip, or two with TLS.
//
//	          +---+----------+--------+-----------+--------+-------+
//	hello     | 1 | length 2 | role 1 | cluster 8 | node 8 | extra |
//	          +---+----------+--------+-----------+--------+-------+
//	refusal   | 2 | length 2 | code 1 | reason                     |
//	          +---+----------+--------+----------------------------+
//	consent   | 3 | 0      2 |
//	          +---+----------+
//
// # Calls
//
// The rest is a yamux session. Calls travel as data on stream 0, which yamux
// leaves unused: it is never opened or closed, and has a window of its own. It
// carries frames of at most 64 KiB. The top bit of the type says that the payload
// is an s2 block.
//
//	+--------+----------+---------+
//	| type 1 | length 3 | payload |
//	+--------+----------+---------+
//
//	1 batch      whole messages, back to back
//	2 begin      length 4 of one message too long for a batch
//	3 piece      the next bytes of that message
//	4 keepalive  sender's clock 8 | last clock heard 8 | nanoseconds since then 8 | resting 1
//	5 credit     bytes 4 of frames that have been read since the last credit
//
//	          +--------+--------+------------+----------------+------+
//	message   | verb 1 | kind 1 | id uvarint | length uvarint | body |
//	          +--------+--------+------------+----------------+------+
//
// The verb is 0 for a request, which is one-way if its id is 0, 1 for a reply, and 2 for
// a long call that the listener had no memory for and dropped. Calls of more than 16 KiB
// wait in a bulk outbox, which takes turns with the other messages frame by frame.
// Urgent messages wait in an outbox of their own, whose batches go out ahead
// of other batches and between pieces. Each end sends a keepalive twice a second; the
// echoed clock gives the round-trip time without an answer of its own. Among more than
// nine members, two that both rest, having sent nothing for 2 s, send one every 5 s.
//
// Between nodes, batches and pieces that are not urgent wait while 1 MiB of frames
// lacks credit. With a thin client there are no credits, and only TCP holds back.
//
// # Streams
//
// Every other yamux stream is a [Stream]. The opener sends the kind, then both
// ends send pieces of at most 64 KiB. The explicit end tells a finished stream
// from a cut one, and yamux's FIN means that its sender no longer listens.
//
//	+--------+----------+-------+-----+---------+
//	| kind 1 | length 4 | bytes | ... | end 0 4 |
//	+--------+----------+-------+-----+---------+
package wire
