package script

import "strings"

// inClass reports whether c is in a class of a pattern: a byte, a dot, %x or [set].
func inClass(c byte, class string) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(c, class[1])
	case '[':
		set, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(c, set) != negated
	}
	return c == class[0]
}

func inSet(c byte, set string) (found bool) {
	for set != "" && !found {
		switch {
		case len(set) >= 2 && set[0] == '%':
			found, set = inNamedClass(c, set[1]), set[2:]
		case len(set) >= 3 && set[1] == '-':
			found, set = set[0] <= c && c <= set[2], set[3:]
		default:
			found, set = set[0] == c, set[1:]
		}
	}
	return found
}

// inNamedClass goes by ASCII. A name in upper case stands for the complement.
func inNamedClass(c, name byte) bool {
	const lowerCase = 'a' - 'A'
	var in bool
	letter := (c|lowerCase)-'a' < 26
	switch name | lowerCase {
	case 'a':
		in = letter
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = isDigit(c)
	case 'l':
		in = c-'a' < 26
	case 'p':
		in = c > ' ' && c < 0x7f && !letter && !isDigit(c)
	case 's':
		in = strings.IndexByte(spaces, c) >= 0
	case 'u':
		in = c-'A' < 26
	case 'w':
		in = letter || isDigit(c)
	case 'x':
		in = isDigit(c) || (c|lowerCase)-'a' < 6
	case 'z':
		in = c == 0
	default:
		return c == name
	}
	return in == (name&lowerCase != 0)
}

func isDigit(c byte) bool { return c-'0' < 10 }
