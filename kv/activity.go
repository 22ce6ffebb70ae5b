package kv

import (
	"encoding/json"
	"time"
	"unicode/utf8"
)

// An ActivityKind is a kind of thing that placement does on a node.
type ActivityKind string

// The kinds of activity.
const (
	ActivityCopy ActivityKind = "copy" // It took demand copies.
	ActivityDrop ActivityKind = "drop" // It dropped some.
	ActivityMove ActivityKind = "move" // Cells moved to it.
)

// An Activity is what placement did to some cells in one round. In JSON its key
// is "key", or "key_base64" if it is not UTF-8.
type Activity struct {
	Seq   uint64       `json:"seq"` // Counts the node's activities since it was opened.
	Time  time.Time    `json:"time"`
	Kind  ActivityKind `json:"kind"`
	Key   string       `json:"-"` // One of the cells.
	Cells int          `json:"cells"`
	From  string       `json:"from"` // For a move, the node that kept them before.
}

// MarshalJSON implements json.Marshaler.
func (a Activity) MarshalJSON() ([]byte, error) {
	return json.Marshal(activityJSON{newKeyJSON(a.Key), plainActivity(a)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *Activity) UnmarshalJSON(b []byte) error {
	var j activityJSON
	err := json.Unmarshal(b, &j)
	*a = Activity(j.plainActivity)
	a.Key = j.key()
	return err
}

type plainActivity Activity

type activityJSON struct {
	keyJSON
	plainActivity
}

// keyJSON carries a key of any bytes, which a JSON string cannot.
type keyJSON struct {
	Text   string `json:"key,omitempty"`
	Binary []byte `json:"key_base64,omitempty"`
}

func newKeyJSON(key string) keyJSON {
	if utf8.ValidString(key) {
		return keyJSON{Text: key}
	}
	return keyJSON{Binary: []byte(key)}
}

func (k keyJSON) key() string { return k.Text + string(k.Binary) }
