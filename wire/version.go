package wire

import "fmt"

// A Version numbers the protocol: all that nodes and thin clients say to each other.
type Version uint16

// This release speaks every version from OldestVersion to NewestVersion. A cluster
// speaks one version, so it can be upgraded node by node to any release that has that one.
const (
	OldestVersion Version = 2
	NewestVersion Version = 2
)

// A versionRange is the versions that one end speaks.
type versionRange struct{ oldest, newest Version }

var ownVersions = versionRange{OldestVersion, NewestVersion}

func (r versionRange) has(v Version) bool { return r.oldest <= v && v <= r.newest }

func (r versionRange) String() string {
	if r.oldest == r.newest {
		return fmt.Sprintf("version %d", r.newest)
	}
	return fmt.Sprintf("versions %d to %d", r.oldest, r.newest)
}

// checkOverlap refuses a peer that has no version in common with this release.
func checkOverlap(peer versionRange) error {
	if max(peer.oldest, OldestVersion) > min(peer.newest, NewestVersion) {
		return refusef(CodeVersion, "the peer speaks protocol %v and this end %v: run releases that match", peer, ownVersions)
	}
	return nil
}

// checkSpeaks refuses a range that lacks a cluster's version. Zero is no cluster's.
func checkSpeaks(r versionRange, cluster Version) error {
	if cluster != 0 && !r.has(cluster) {
		return refusef(CodeVersion, "the cluster speaks protocol version %d, and a release that speaks %v cannot take part in it", cluster, r)
	}
	return nil
}

// CheckVersion returns a *Refusal unless this release speaks a cluster's version.
func CheckVersion(cluster Version) error { return checkSpeaks(ownVersions, cluster) }
