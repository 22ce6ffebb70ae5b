package cluster

import "testing"

func TestRecordOfTheFirstReleaseIsReadWhole(t *testing.T) {
	const roster = `{"Version":1,"Floor":3,"Members":[{"ID":7,"Name":"a","Addr":"a:1","Boot":1}]}`
	const settings = `{"Cluster":9,"Nests":1,"Lease":1000000000}`
	const stored = `{"ID":7,"Boot":2,"Nonces":[5,4],"Pledge":[7,8],"OldCopy":true,"Settings":` + settings + `,"Roster":` + roster +
		`,"Genesis":{"Settings":` + settings + `,"Roster":` + roster + `,"Voters":[[7,8]]},"Contacts":{"8":{"Boot":3,"Nonce":6,"Addr":"b:1"}},"Planting":true,` +
		`"Recovering":{"Outcome":{"Cluster":10,"Floor":3,"Survivors":["a"],"Forgotten":["b"],"Nests":[{"Nest":0,"Fate":1,"Survivors":1,"Voters":2,"Source":"a"}]}}}`
	var r record
	if err := decode([]byte(stored), &r); err != nil || string(encode(r)) != stored {
		t.Fatalf("read %s, %v", encode(r), err)
	}
}

func TestCopyThatNobodyHasVettedProvesNothingInARecovery(t *testing.T) {
	survivors := []*survivor{{rec: record{ID: 1}}, {rec: record{ID: 2, Unvetted: true}}}
	if markOldCopies(survivors); survivors[0].rec.OldCopy || !survivors[1].rec.OldCopy {
		t.Fatalf("%+v and %+v", survivors[0].rec, survivors[1].rec)
	}
}
