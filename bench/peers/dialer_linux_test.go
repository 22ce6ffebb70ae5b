package main

import (
	"net"
	"os"
	"testing"
)

func TestAProxyKnowsWhichProcessDialledIt(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close()
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	if i, err := findDialer(far, []int{0, os.Getpid()}); i != 1 || err != nil {
		t.Errorf("the dialer is process %d, with the error %v", i, err)
	}
	if i, err := findDialer(far, []int{0}); err == nil {
		t.Errorf("among other processes, the dialer is %d", i)
	}
}
