//go:build unix

package cli_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// stoppedCluster has what release fbb6fad left after the upgrade steps of CHANGELOG.md, up to the
// replacing of the binary: three directories, the backup, and an export to compare with. Its
// make.sh took those steps.
const stoppedCluster = "../kv/testdata/stopped-fbb6fad"

// unpackStoppedCluster puts those files and the directories n1 to n3 in the user's home.
func unpackStoppedCluster(u user) {
	u.t.Helper()
	directories, err := zip.OpenReader(filepath.Join(stoppedCluster, "directories.zip"))
	if err != nil {
		u.t.Fatal(err)
	}
	defer directories.Close()
	if err := errors.Join(os.CopyFS(u.home, directories), os.CopyFS(u.home, os.DirFS(stoppedCluster))); err != nil {
		u.t.Fatal(err)
	}
}

// serveTogether starts n1, n2... with one join list, and returns when all are ready.
func serveTogether(u user, addrs []string) (nodes []*process) {
	u.t.Helper()
	for i, addr := range addrs {
		name := fmt.Sprint("n", i+1)
		nodes = append(nodes, u.start("serve", "--dir", name, "--name", name, "--listen", addr, "--join", strings.Join(addrs, ",")))
	}
	for _, node := range nodes {
		node.awaits("ready ")
	}
	return nodes
}

func TestTheUpgradeStepsKeepEverything(t *testing.T) {
	u := newUser(t)
	unpackStoppedCluster(u)
	addrs := freeAddrs(t, 3)
	nodes := serveTogether(u, addrs)
	for _, addr := range addrs {
		u.prints(u.read("export.jsonl"), "export", "--addr", addr) // With versions and expiries.
	}
	u = u.with("KV_ADDR=" + strings.Join(addrs, ","))
	if status := decode[kv.Status](u, "status"); status.Nests != 16 || len(status.Nodes) != 3 {
		t.Errorf("the cluster has not kept its nests and members: %+v", status)
	}
	u.ok("check")
	wantFirstProtocolRefused(nodes[0])

	u.ok("put", "row/1", "upgraded", "--if-version", fmt.Sprint(decode[kv.Location](u, "where", "row/1").Version))
	u.prints("43\n", "add", "counter", "1")
	u.piping("put pair/a 2\nput pair/b 2\n").ok("txn")
	u.prints("pair/a\t2\npair/b\t2\n", "scan", "pair/")
	u.prints("upgraded", "get", "row/1")
	written := u.ok("export")
	for _, node := range nodes {
		node.stop()
	}
	serveTogether(u, addrs)
	u.prints(written, "export")
	u.ok("check")
}

func TestARefusedRecoveryLeavesTheDirectoriesToTheFirstRelease(t *testing.T) {
	u := newUser(t)
	unpackStoppedCluster(u)
	before := u.read("n1/cells.db")
	u.ok("put", "--dir", "stranger", "k", "v")
	u.fails(2, "different clusters", "recover", "--force", "--dir", "n1", "--dir", "stranger")
	if u.read("n1/cells.db") != before {
		t.Error("the file was changed")
	}
}

func TestTheBackupFromBeforeTheUpgradeRestores(t *testing.T) {
	u := newUser(t)
	unpackStoppedCluster(u)
	u.ok("restore", "backup.zst")
	u.prints(u.read("export.jsonl"), "export")
	u.ok("check")
}

// wantFirstProtocolRefused greets a node as release fbb6fad does. That release names both
// versions itself, once it has read the node's version in the answer.
func wantFirstProtocolRefused(node *process) {
	node.t.Helper()
	conn, err := net.DialTimeout("tcp", node.field("addr"), deadline)
	if err != nil {
		node.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(deadline))
	_, sendErr := io.WriteString(conn, "PogoKV\x00\x01\x00")
	answer, err := io.ReadAll(conn)
	if err := errors.Join(sendErr, err); err != nil || !strings.HasPrefix(string(answer), "PogoKV\x00\x02") {
		node.t.Fatalf("the answer is %q, %v", answer, err)
	}
	const message = "the peer speaks protocol version 1 and this end version 2"
	for end := time.Now().Add(deadline); !strings.Contains(node.stderr.String(), message); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			node.t.Fatalf("%q is not logged: %v", message, node)
		}
	}
}
