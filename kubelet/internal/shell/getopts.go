package shell

import (
	"strconv"
	"strings"
)

func getopts(s *shell, args []string) int {
	if len(args) < 2 {
		return s.fail(statusMisuse, "getopts: usage: getopts optstring var [arg]")
	}
	known, name, given := args[0], args[1], s.params
	if len(args) > 2 {
		given = args[2:]
	}
	at, _ := strconv.Atoi(s.get("OPTIND").String()) // anything else starts again
	at = max(at, 1) - 1
	defer func() { s.assign("OPTIND", number(at+1)) }()
	if at >= len(given) || len(given[at]) < 2 || given[at][0] != '-' || given[at] == "--" {
		if at < len(given) && given[at] == "--" {
			at++
		}
		s.setText(name, "?")
		return 1
	}
	offset := min(s.optionOffset+1, len(given[at])-1)
	letter, rest := given[at][offset:offset+1], given[at][offset+1:]
	takesValue := strings.Contains(known, letter+":")
	s.optionOffset = offset
	if rest == "" || takesValue {
		at, s.optionOffset = at+1, 0
	}
	refuse := func(quietly, format string) {
		s.setText(name, "?")
		if strings.HasPrefix(known, ":") {
			s.setText(name, quietly)
			s.setText("OPTARG", letter)
		} else {
			s.fail(0, format, letter)
		}
	}
	s.setText(name, letter)
	switch {
	case letter == ":" || !strings.Contains(known, letter):
		refuse("?", "Illegal option -%s")
	case !takesValue:
		s.setText("OPTARG", "")
	case rest != "":
		s.setText("OPTARG", rest)
	case at < len(given):
		s.setText("OPTARG", given[at])
		at++
	default:
		refuse(":", "No arg for -%s option")
	}
	return 0
}
