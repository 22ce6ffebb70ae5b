package kv

import "time"

// BackupInfo describes a backup.
type BackupInfo struct {
	Cells int       `json:"cells"`
	Bytes int64     `json:"bytes"` // The size of the file.
	Taken time.Time `json:"taken"`
}
