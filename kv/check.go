package kv

// A CheckReport says what a check looked at, and what it found wrong.
type CheckReport struct {
	Cells    int `json:"cells"`  // Each counted once, however many replicas hold it.
	Trails   int `json:"trails"` // Cells that live away from their home.
	Locks    int `json:"locks"`  // Keys held by unfinished transactions and moves.
	Replicas int `json:"replicas"`
	// Problems is empty if all is well.
	Problems []string `json:"problems"`
}
