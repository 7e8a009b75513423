package matrix

import (
	"regexp"
	"strings"
)

const (
	maxIDBytes        = 255
	serverNamePattern = `(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*)(?::[0-9]{1,5})?`
)

// Old accounts may have any printable ASCII but the colon in their local part.
var wholeUserID = regexp.MustCompile(`^@[!-9;-~]+:` + serverNamePattern + `$`)

// ValidUserID reports whether s is a Matrix user id.
func ValidUserID(s string) bool {
	return len(s) <= maxIDBytes && wholeUserID.MatchString(s)
}

func isID(s, sigil string) bool {
	return len(s) > 1 && len(s) <= maxIDBytes && strings.HasPrefix(s, sigil)
}

// asEventID returns s if it can be an event's id, and otherwise nothing.
func asEventID(s string) string {
	if !isID(s, "$") {
		return ""
	}
	return strings.Clone(s)
}
