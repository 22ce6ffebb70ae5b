// Package change has the nouns of change feeds: their definitions, their events, and what a
// reader and a keeper say to each other.
package change

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// MaxFeeds bounds a cluster's feeds, since each write passes them all.
const MaxFeeds = 64

// A Feed has every nest record the changes in a range of keys.
type Feed struct {
	ID uint64 // The Generation at which it was created.
	Definition
	// Start is the version after which all its changes are recorded. It is zero until every
	// nest knows the feed, and only the registry's copy counts.
	Start uint64
}

// A Definition is what a user says of a feed.
type Definition struct {
	Name     string
	Keys     cell.Range
	Retain   time.Duration
	MaxBytes int64 // In each nest.
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckName refuses a name that would need quoting in a path or a command.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %.80q cannot name a feed: use up to 64 letters, digits, dots, dashes and underscores, "+
			"and begin with a letter or a digit", fault.ErrInvalid, name)
	}
	return nil
}

// Check refuses a definition that makes no sense.
func (d Definition) Check() error {
	switch {
	case d.Retain <= 0 || d.MaxBytes <= 0:
		return fmt.Errorf("%w: a feed must retain its changes for more than no time and no bytes", fault.ErrInvalid)
	case d.Keys.End != "" && d.Keys.End <= d.Keys.Start:
		return fmt.Errorf("%w: the feed's range holds no keys", fault.ErrInvalid)
	case max(len(d.Keys.Start), len(d.Keys.End)) > cell.MaxKey+1:
		return fmt.Errorf("%w: an end of the feed's range is longer than any key", fault.ErrTooLarge)
	}
	return CheckName(d.Name)
}

// Write appends the feed.
func (f *Feed) Write(w *codec.Writer) {
	w.Uint(f.ID)
	w.Text(f.Name)
	w.Text(f.Keys.Start)
	w.Text(f.Keys.End)
	w.Int(int64(f.Retain))
	w.Int(f.MaxBytes)
	w.Uint(f.Start)
}

// Read reads a feed.
func (f *Feed) Read(r *codec.Reader) {
	f.ID, f.Name, f.Keys = r.Uint(), r.Text(), cell.Range{Start: r.Text(), End: r.Text()}
	f.Retain, f.MaxBytes, f.Start = time.Duration(r.Int()), r.Int(), r.Uint()
}

// MarshalText lets JSON carry the feed, whose keys need not be UTF-8.
func (f Feed) MarshalText() ([]byte, error) {
	var w codec.Writer
	f.Write(&w)
	return base64.StdEncoding.AppendEncode(nil, w.B), nil
}

// UnmarshalText reads what MarshalText wrote.
func (f *Feed) UnmarshalText(text []byte) error {
	b, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	r := codec.Reader{B: b}
	f.Read(&r)
	return r.Done()
}

// A Catalog lists a cluster's feeds. The registry has the latest, and each nest a copy. Its
// list is shared, and never changed.
type Catalog struct {
	Generation uint64 // Grows whenever a feed is created or deleted.
	Feeds      []Feed `json:",omitempty"`
}

// Named finds a feed by its name.
func (c *Catalog) Named(name string) (Feed, bool) {
	return c.find(func(f Feed) bool { return f.Name == name })
}

// WithID finds a feed by its id.
func (c *Catalog) WithID(id uint64) (Feed, bool) {
	return c.find(func(f Feed) bool { return f.ID == id })
}

func (c *Catalog) find(matches func(Feed) bool) (Feed, bool) {
	if i := slices.IndexFunc(c.Feeds, matches); i >= 0 {
		return c.Feeds[i], true
	}
	return Feed{}, false
}

// Create adds a feed, unless there is one with the same definition.
func (c *Catalog) Create(d Definition) error {
	switch old, exists := c.Named(d.Name); {
	case exists && old.Definition == d:
		return nil
	case exists:
		return fmt.Errorf("%w: the feed %q exists, with another range or retention; delete it first", fault.ErrInvalid, d.Name)
	case len(c.Feeds) >= MaxFeeds:
		return fmt.Errorf("%w: a cluster has at most %d feeds; any number of readers can share one", fault.ErrTooLarge, MaxFeeds)
	}
	if err := d.Check(); err != nil {
		return err
	}
	c.Generation++
	c.Feeds = append(slices.Clip(c.Feeds), Feed{ID: c.Generation, Definition: d})
	return nil
}

// SetStart gives a feed its Start, unless it has one.
func (c *Catalog) SetStart(id, version uint64) {
	if i := slices.IndexFunc(c.Feeds, func(f Feed) bool { return f.ID == id && f.Start == 0 }); i >= 0 {
		c.Feeds = slices.Clone(c.Feeds)
		c.Feeds[i].Start = version
	}
}

// Delete removes a feed, if it is listed.
func (c *Catalog) Delete(id uint64) {
	if _, ok := c.WithID(id); ok {
		c.Generation++
		c.Feeds = slices.DeleteFunc(slices.Clone(c.Feeds), func(f Feed) bool { return f.ID == id })
	}
}

// Write appends the catalog.
func (c *Catalog) Write(w *codec.Writer) {
	w.Uint(c.Generation)
	codec.WriteList(w, c.Feeds, (*Feed).Write)
}

// Read reads a catalog.
func (c *Catalog) Read(r *codec.Reader) {
	if *c = (Catalog{Generation: r.Uint(), Feeds: codec.ReadList(r, (*Feed).Read)}); len(c.Feeds) > MaxFeeds {
		r.Fail()
	}
}
