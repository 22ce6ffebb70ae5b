package store

import "go.etcd.io/bbolt"

// findLoops notes the tables in which a branch page leads back to itself. bbolt
// would follow such a loop until the stack or the memory ran out, which ends the
// process and cannot be recovered from.
func (f *file) findLoops() error {
	return f.view(func(tx *bbolt.Tx) error {
		p, err := f.pages(tx)
		if err != nil {
			return err
		}
		f.looped = map[string]bool{}
		return tx.ForEach(func(name []byte, b *bbolt.Bucket) error {
			if b != nil && isTable(name) {
				if _, looped := p.descend(uint64(b.Root()), map[uint64]bool{}); looped {
					f.looped[string(name)] = true
				}
			}
			return nil
		})
	})
}

// descend looks below page id for a branch that is named twice. All leaves lie
// at one depth, so it reads only one of each branch's. A page that it cannot
// read is left for bbolt to report.
func (p *pages) descend(id uint64, branches map[uint64]bool) (leaf, looped bool) {
	if id < 2 || id >= p.count {
		return false, false
	}
	page, err := p.readSpan(id, 1)
	if err != nil || u64(page) != id {
		return false, false
	}
	if kind := u16(page[8:]); kind != branchPage {
		return kind == leafPage, false
	}
	count := u16(page[10:])
	if end := headerBytes + count*elementBytes; end > p.size {
		if page, err = p.readSpan(id, (end+p.size-1)/p.size); err != nil {
			return false, false
		}
	}
	branches[id] = true
	for i := range count {
		child := u64(page[headerBytes+i*elementBytes+8:])
		if looped = branches[child]; !looped && !leaf {
			leaf, looped = p.descend(child, branches)
		}
		if looped {
			break
		}
	}
	return false, looped
}

// passable returns an error if bbolt must be kept out of bucket.
func (f *file) passable(bucket string) error {
	if f.looped[bucket] {
		return corruptf("the pages of bucket %q form a loop", bucket)
	}
	return nil
}
