package script

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const sample = "\ufeff# a comment\r\nif a = 1\r\n\n  IF 'b c' != \"\\xff\\n\"\nif a version 7\nif a exists\nif b absent\n" +
	"get #a\nput k '' ttl 2s\nput j {\"x\":1}\nadd n -3 max 7\ndel\tk"

func TestEveryStepIsRead(t *testing.T) {
	got, err := Parse(sample, 100)
	want := []Step{
		{Line: 2, Action: IfEqual, Key: "a", Value: "1"},
		{Line: 4, Action: IfNotEqual, Key: "b c", Value: "\xff\n"},
		{Line: 5, Action: IfVersion, Key: "a", Version: 7},
		{Line: 6, Action: IfExists, Key: "a"},
		{Line: 7, Action: IfAbsent, Key: "b"},
		{Line: 8, Action: Get, Key: "#a"},
		{Line: 9, Action: Put, Key: "k", TTL: 2 * time.Second},
		{Line: 10, Action: Put, Key: "j", Value: `{"x":1}`},
		{Line: 11, Action: Add, Key: "n", Delta: -3, Min: math.MinInt64, Max: 7},
		{Line: 12, Action: Delete, Key: "k"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestMistakesNameTheLineAndTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"set a 1":             "unknown step",
		"put a hello world":   "in quotes",
		"put a":               "put KEY VALUE",
		"put a b ttl 0s":      "positive",
		"put a b ttl 1s more": "put KEY VALUE",
		"add a 1 min 2 max 1": "above",
		"add a 1 min 0 min 1": "expected add",
		"add a 1 min":         "expected add",
		"add a 1.5":           "integer",
		"if a version -1":     "not a version",
		"if a > 1":            "if KEY = VALUE",
		"get ''":              "empty",
		`get "a`:              "not closed",
		`get 'a`:              "not closed",
		`get "a"b`:            "a space must follow",
		"get a\nget b":        "at most 2",
	} {
		_, err := Parse("get first\n"+line, 2)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("%q gave %v, want %q", line, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		steps, _ := Parse(text, 100)
		if slices.ContainsFunc(steps, func(s Step) bool { return s.Key == "" || s.Action == 0 }) {
			t.Fatalf("%q gave %+v", text, steps)
		}
		if steps, err := Parse("put k "+strconv.Quote(text), 1); err != nil || steps[0].Value != text {
			t.Fatalf("%q in quotes gave %+v, %v", text, steps, err)
		}
	})
}
