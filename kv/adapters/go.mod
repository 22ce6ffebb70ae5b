module github.com/pogokv/pogokv/kv/adapters

go 1.26.0

require (
	github.com/alexedwards/scs/v2 v2.9.0
	github.com/ipfs/go-datastore v0.9.2
	github.com/pogokv/pogokv v0.0.0-20261231060237-b03321ef4b47
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/hashicorp/yamux v0.1.2 // indirect
	github.com/ipfs/go-detect-race v0.0.1 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	go.etcd.io/bbolt v1.5.0 // indirect
	go.etcd.io/raft/v3 v3.7.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

// Other modules ignore this line, so the version required above must be a real commit that
// has all that the adapters call.
replace github.com/pogokv/pogokv => ../..
