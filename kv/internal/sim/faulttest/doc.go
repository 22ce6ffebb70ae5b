// Package faulttest holds named scenarios, as tests only. They put whole nodes,
// under fake time, through a power cut at every named step, damaged files, full
// and failing disks and overload, and check that the database keeps its promises.
package faulttest
