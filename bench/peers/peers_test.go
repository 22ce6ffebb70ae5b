package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEntrantsTakeTurnsAndAreComparedByTheirMedians(t *testing.T) {
	var order []string
	scoring := func(name, weaker string, values ...float64) entrant {
		return entrant{name, weaker, func(t *turn) ([]figure, error) {
			if others, _ := os.ReadDir(t.dir); len(others) != 1 {
				return nil, errors.New("an earlier turn has left its directory")
			}
			order = append(order, name)
			value := values[0]
			values = values[1:]
			return []figure{{throughput, perSecond, value}, {failedCalls, number, 0}}, nil
		}}
	}
	l := &lab{dir: t.TempDir(), log: io.Discard}
	rows, err := l.compete(t.Context(), 3, []contest{{"A", []entrant{scoring("ours", "", 9000, 1000, 6000), scoring("a<b", "it forgets", 2000, 1500, 8000)}}})
	if want := []string{"ours", "a<b", "a<b", "ours", "ours", "a<b"}; err != nil || !slices.Equal(order, want) {
		t.Fatalf("the turns were %v, with the error %v", order, err)
	}
	result := table{Rows: rows}
	var out bytes.Buffer
	if err := result.writeText(&out); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	if want := "ours 6,000 1,000 to 9,000 A ops/s a<b * 2,000 1,500 to 8,000 3 * a<b gives weaker guarantees: it forgets."; !strings.HasSuffix(text, want) {
		t.Errorf("the table is:\n%s", &out)
	}
	var chart struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal(result.chart(), &chart); err != nil || len(chart.Bars) != 3 || chart.Bars[1].Width != "420.0" || chart.Bars[2].Width != "140.0" {
		t.Errorf("the chart has %v, and the error %v", chart.Bars, err)
	}
}

func TestTheProxyDelaysBothWaysAndKeepsTheBytes(t *testing.T) {
	const delay = 20 * time.Millisecond
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.CopyN(conn, conn, 5)
		}
	}()
	p, err := startProxy(echo.Addr().String(), fixed(delay))
	if err != nil {
		t.Fatal(err)
	}
	defer p.close()
	conn, err := net.Dial("tcp", p.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	start := time.Now()
	_, _ = io.WriteString(conn, "hello")
	if got, err := io.ReadAll(conn); string(got) != "hello" || time.Since(start) < 2*delay {
		t.Errorf("%q came back after %v, with the error %v", got, time.Since(start), err)
	}
}

func TestBadFlagsAreRefusedWithTheirCause(t *testing.T) {
	for args, want := range map[string]string{
		"-scenario moon": `unknown scenario "moon"`, "-stores etcd": "keep pogokv", "-workloads E": `unknown workload "E"`,
		"-rounds 0": "-rounds is 0", "-scenario put -svg x": "-svg needs", "put": "with -scenario", "-rows moon": `unknown row "moon"`,
	} {
		if _, err := parse(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", args, err, want)
		}
	}
}
