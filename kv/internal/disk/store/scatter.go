package store

const (
	// maxShrink is by what factor scattered writes shrink the buffer at most.
	maxShrink = 8
	// overheadCost pays for the pages that any commit changes, so that a trickle
	// of writes is not taken for scattered ones.
	overheadCost = 256 << 10
)

// A scatter measures how many pages recent commits have changed for each buffered byte.
// bbolt holds all those pages in memory until it commits. In a large file a
// small write has a page to itself, and takes ten times its share of the buffer.
type scatter struct{ cost, pages int64 }

// note adds a commit, and halves the weight of those before it.
func (s *scatter) note(cost, pages int64) { s.cost, s.pages = s.cost/2+cost, s.pages/2+pages }

// flushBytes returns the buffered cost at which to start a flush, so that the commit of one of
// so many tables changes at most about maxPages, if keys hash evenly to the tables. A table
// cannot be split between commits. When its turn comes, the buffer may be twice this size, and
// the table may hold twice the average, though never more than all.
//
// A smaller buffer is costly: fewer of its writes then share a page. So it stays whole while the
// file has too few pages in use for any commit to pass the bound.
func (s *scatter) flushBytes(tables int, inUse, maxPages, most int64) int64 {
	if s.pages == 0 || inUse <= maxPages {
		return most
	}
	perTable := maxPages * (s.cost + overheadCost) / s.pages
	return min(max(perTable*int64(max(tables, 2))/4, most/maxShrink), most)
}
