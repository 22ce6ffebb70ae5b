package kv

// A Recovery says what [Recover] could save, nest by nest.
type Recovery struct {
	// Intact lists the nests of which a majority survived.
	Intact []int `json:"intact"`
	// MayHaveLost lists those of which only a minority did. Their latest writes
	// may be missing.
	MayHaveLost []int `json:"may_have_lost"`
	// Lost lists those of which nothing survived.
	Lost []int `json:"lost"`
	// Mended counts the locks that were settled and the records that were put right.
	Mended int `json:"mended"`
}
