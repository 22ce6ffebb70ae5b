package watch

import "github.com/pogokv/pogokv/kv/internal/base/cell"

// maxToldBytes is how much a watch remembers before it forgets what it can. That is several
// times maxInbox, since the keys in the inbox cannot be forgotten.
const maxToldBytes = 16 << 20

// told remembers what a consumer has been told of each key, so that it is told nothing twice.
//
// A change may reach the inbox after its result has been read and delivered. But once a round of
// the subscription has ended, all such changes are there. Any other key can then be forgotten,
// since its next change is news.
type told struct {
	versions map[string]uint64 // Zero means absent.
	bytes    int
	// The consumer takes a key in whole to be absent unless it is in versions.
	whole cell.Range
}

// version returns what the consumer has of key, or false if that is forgotten.
func (t *told) version(key string) (version uint64, known bool) {
	version, known = t.versions[key]
	return version, known || t.whole.Contains(key)
}

func (t *told) set(key string, version uint64) {
	size := len(key) + 48
	if _, listed := t.versions[key]; listed {
		t.bytes -= size
	}
	if version == 0 && t.whole.Contains(key) {
		delete(t.versions, key)
		return
	}
	if t.versions == nil {
		t.versions = map[string]uint64{}
	}
	t.versions[key], t.bytes = version, t.bytes+size
}

// keepOnly forgets all keys but the changed ones, and those that a listing has yet to reach.
func (t *told) keepOnly(changed map[string]change, unlisted cell.Range) {
	kept := told{whole: unlisted}
	for key := range changed {
		if version, known := t.version(key); known {
			kept.set(key, version)
		}
	}
	*t = kept
}
