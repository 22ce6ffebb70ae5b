// Package glob matches the patterns of the Redis commands KEYS and SCAN. It
// works on bytes, gives no meaning to a slash and finds no pattern malformed,
// all unlike path.Match.
package glob

// Match reports whether pattern matches all of s. It takes at most
// len(pattern) times len(s) steps.
func Match(pattern, s string) bool {
	// On a mismatch only the latest star takes another byte: whatever an earlier
	// one could take instead, so can it.
	var afterStar, untaken string
	starred := false
	for s != "" {
		if pattern != "" && pattern[0] == '*' {
			if pattern = pattern[1:]; pattern == "" {
				return true
			}
			starred, afterStar, untaken = true, pattern, s
			continue
		}
		if rest, ok := matchByte(pattern, s[0]); ok {
			pattern, s = rest, s[1:]
			continue
		}
		if !starred {
			return false
		}
		untaken = untaken[1:]
		pattern, s = afterStar, untaken
	}
	for pattern != "" && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return pattern == ""
}

// matchByte matches c against the first element of pattern, which is no star.
func matchByte(pattern string, c byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	}
	return pattern[1:], pattern[0] == c
}

// matchClass matches c against a class, which ends at a bracket or with p.
func matchClass(p string, c byte) (rest string, ok bool) {
	negated := p != "" && p[0] == '^'
	if negated {
		p = p[1:]
	}
	for p != "" {
		switch {
		case p[0] == ']':
			return p[1:], ok != negated
		case p[0] == '\\' && len(p) > 1:
			ok, p = ok || p[1] == c, p[2:]
		case len(p) > 2 && p[1] == '-':
			ok, p = ok || min(p[0], p[2]) <= c && c <= max(p[0], p[2]), p[3:]
		default:
			ok, p = ok || p[0] == c, p[1:]
		}
	}
	return "", ok != negated
}

// Prefix returns the literal bytes with which every match of pattern begins.
func Prefix(pattern string) string {
	var prefix []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '*' || c == '?' || c == '[':
			return string(prefix)
		case c == '\\' && i+1 < len(pattern):
			i++
		}
		prefix = append(prefix, pattern[i])
	}
	return string(prefix)
}
