package programs

import "strings"

// An awkToken has a kind of 'n' for a number, '"' for a string, '/' for a regular expression, 'v' for a name,
// 'f' for one that is called, and 'w' for a keyword or an operator. The last has none.
type awkToken struct {
	kind byte
	text string
}

const awkKeywords syntax = "BEGIN END function func if else while for do break continue next nextfile exit return delete in getline print printf"

const awkOperators = "+= -= *= /= %= ^= == != <= >= && || ++ -- >> !~"

func (c *command) lexAwk(source string) (tokens []awkToken) {
	for !c.stopped {
		source = strings.TrimLeft(source, " \t\r")
		if source == "" {
			break
		}
		c.Work(1)
		c.Hold(2 * itemBytes)
		token, length := awkToken{kind: 'w'}, 1
		switch char := source[0]; {
		case strings.HasPrefix(source, "\\\n"):
			source = source[2:]
			continue
		case char == '#':
			comment, _, _ := strings.Cut(source, "\n")
			source = source[len(comment):]
			continue
		case char == '"' || char == '/' && !endsOperand(tokens):
			token, length = c.lexQuoted(source)
		case isDigits(source[:1]) || char == '.' && len(source) > 1 && isDigits(source[1:2]):
			_, rest := leadingNumber(source)
			token.kind, length = 'n', len(source)-len(rest)
		case nameLength(source) > 0:
			length = nameLength(source)
			if !awkKeywords.has(source[:length]) {
				token.kind = map[bool]byte{false: 'v', true: 'f'}[strings.HasPrefix(source[length:], "(")]
			}
		case len(source) > 1 && source[1] != ' ' && strings.Contains(awkOperators, source[:2]):
			length = 2
		}
		if token.kind != '"' && token.kind != '/' {
			token.text = source[:length]
		}
		tokens, source = append(tokens, token), source[length:]
	}
	return tokens
}

// endsOperand reports whether a slash after these tokens divides.
func endsOperand(tokens []awkToken) bool {
	if len(tokens) == 0 {
		return false
	}
	last := tokens[len(tokens)-1]
	return last.kind != 'w' || last.text == ")" || last.text == "]" || last.text == "++" || last.text == "--"
}

func (c *command) lexQuoted(source string) (token awkToken, length int) {
	quote := source[0]
	var out []byte
	for i := 1; i < len(source) && source[i] != '\n'; i++ {
		switch char, rest := source[i], source[i+1:]; {
		case char == quote:
			return awkToken{quote, string(out)}, i + 1
		case char == '[' && quote == '/':
			_, length := translateBracket(rest)
			out, i = append(append(out, char), rest[:length]...), i+length
		case char != '\\' || rest == "":
			out = append(out, char)
		case rest[0] == '"' || rest[0] == '/':
			out, i = append(out, rest[0]), i+1
		case quote == '/':
			out, i = append(out, char, rest[0]), i+1
		default:
			char, length := escapeAt(source[i:])
			out, i = append(out, char), i+length-1
		}
	}
	c.fatalf("unterminated string or regular expression")
	return awkToken{kind: '"'}, len(source)
}
