// Package script parses the input of kv txn: one step a line.
//
//	if KEY = VALUE      if KEY != VALUE      if KEY version N
//	if KEY exists       if KEY absent
//	get KEY             del KEY              add KEY N [min N] [max N]
//	put KEY VALUE [ttl DURATION]
//
// A word is bare, or in single quotes that keep everything, or in double quotes
// with Go's escapes.
package script

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// An Action is what a step does.
type Action int

// The actions. Those that begin with If are conditions.
const (
	Get Action = iota + 1
	Put
	Delete
	Add
	IfEqual
	IfNotEqual
	IfVersion
	IfExists
	IfAbsent
)

// A Step is one line of a script.
type Step struct {
	Line     int
	Action   Action
	Key      string
	Value    string        // For Put, IfEqual and IfNotEqual.
	TTL      time.Duration // For Put; zero means none.
	Delta    int64         // For Add.
	Min, Max int64         // For Add: the bounds of the sum.
	Version  uint64        // For IfVersion.
}

// Writes reports whether the step changes its key.
func (s Step) Writes() bool { return s.Action == Put || s.Action == Delete || s.Action == Add }

// Parse returns the steps of text, of which there may be at most limit. Blank
// lines and those that begin with # are skipped.
func Parse(text string, limit int) ([]Step, error) {
	var steps []Step
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		number++
		if line = strings.Trim(line, " \t\r\n"); line == "" || line[0] == '#' {
			continue
		}
		step, err := parseStep(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if len(steps) == limit {
			return nil, fmt.Errorf("line %d: a transaction has at most %d steps", number, limit)
		}
		step.Line = number
		steps = append(steps, step)
	}
	return steps, nil
}

// maxWords is the length of the longest step.
const maxWords = 7

func parseStep(line string) (Step, error) {
	var w [maxWords + 1]string
	n := 0
	for ; line != "" && n < len(w); n++ {
		var err error
		if w[n], line, err = cutWord(line); err != nil {
			return Step{}, err
		}
	}
	s := Step{Key: w[1]}
	var err error
	switch verb := strings.ToLower(w[0]); {
	case verb == "get" && n == 2:
		s.Action = Get
	case verb == "del" && n == 2:
		s.Action = Delete
	case verb == "put" && n == 3:
		s.Action, s.Value = Put, w[2]
	case verb == "put" && n == 5 && w[3] == "ttl":
		s.Action, s.Value = Put, w[2]
		if s.TTL, err = time.ParseDuration(w[4]); err != nil || s.TTL <= 0 {
			return s, fmt.Errorf("the ttl %.40q is not a positive duration such as 30s", w[4])
		}
	case verb == "add" && n >= 3 && n%2 == 1:
		s.Action = Add
		if err := s.parseAdd(w[2], w[3:n]); err != nil {
			return s, err
		}
	case verb == "if" && n == 3 && w[2] == "exists":
		s.Action = IfExists
	case verb == "if" && n == 3 && w[2] == "absent":
		s.Action = IfAbsent
	case verb == "if" && n == 4 && w[2] == "=":
		s.Action, s.Value = IfEqual, w[3]
	case verb == "if" && n == 4 && w[2] == "!=":
		s.Action, s.Value = IfNotEqual, w[3]
	case verb == "if" && n == 4 && w[2] == "version":
		s.Action = IfVersion
		if s.Version, err = strconv.ParseUint(w[3], 10, 64); err != nil {
			return s, fmt.Errorf("%.40q is not a version", w[3])
		}
	default:
		return s, misuse(verb)
	}
	if s.Key == "" {
		return s, errors.New("the key is empty")
	}
	return s, nil
}

// parseAdd reads the words of an add that follow its key.
func (s *Step) parseAdd(delta string, bounds []string) error {
	s.Min, s.Max = math.MinInt64, math.MaxInt64
	unset := map[string]*int64{"min": &s.Min, "max": &s.Max}
	err := parseInt(delta, &s.Delta)
	for ; err == nil && len(bounds) > 0; bounds = bounds[2:] {
		if unset[bounds[0]] == nil {
			return misuse("add")
		}
		err = parseInt(bounds[1], unset[bounds[0]])
		delete(unset, bounds[0])
	}
	if err == nil && s.Min > s.Max {
		return fmt.Errorf("the min %d is above the max %d", s.Min, s.Max)
	}
	return err
}

func parseInt(word string, n *int64) (err error) {
	if *n, err = strconv.ParseInt(word, 10, 64); err != nil {
		return fmt.Errorf("%.40q is not a 64-bit integer", word)
	}
	return nil
}

func misuse(verb string) error {
	form, ok := map[string]string{
		"get": "get KEY",
		"del": "del KEY",
		"add": "add KEY N [min N] [max N]",
		"put": "put KEY VALUE [ttl DURATION]",
		"if":  "if KEY = VALUE, if KEY != VALUE, if KEY version N, if KEY exists, or if KEY absent",
	}[verb]
	if !ok {
		return fmt.Errorf("unknown step %.40q; the steps are if, get, put, add and del", verb)
	}
	return fmt.Errorf("expected %s; put a word that holds spaces in quotes", form)
}

// cutWord returns the first word of line, and what follows the spaces after it.
func cutWord(line string) (word, rest string, err error) {
	switch line[0] {
	case '"':
		quoted, err := strconv.QuotedPrefix(line)
		if err != nil || !utf8.ValidString(quoted) {
			return "", "", errors.New(`a double quote is not closed, or holds a bad escape; write \\ for a backslash and \xff for a byte`)
		}
		word, _ = strconv.Unquote(quoted)
		rest = line[len(quoted):]
	case '\'':
		var closed bool
		if word, rest, closed = strings.Cut(line[1:], "'"); !closed {
			return "", "", errors.New("a single quote is not closed")
		}
	default:
		end := strings.IndexAny(line, " \t")
		if end < 0 {
			end = len(line)
		}
		word, rest = line[:end], line[end:]
	}
	trimmed := strings.TrimLeft(rest, " \t")
	if rest != "" && trimmed == rest {
		return "", "", errors.New("a space must follow a closing quote")
	}
	return word, trimmed, nil
}
