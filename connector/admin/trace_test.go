package admin

import "testing"

func TestEventIsNamedAsPeoplePasteIt(t *testing.T) {
	for reference, want := range map[string][2]string{
		"$a-b":      {"$a-b", ""},
		" '$a/b'\n": {"$a/b", ""}, //nolint:gocritic // The white space is what is tested.
		"https://matrix.to/#/!r:example.org/$ab?via=example.org":   {"$ab", "!r:example.org"},
		"<https://matrix.to/#/%23ops%3Aexample.org/%24a%2Fb>":      {"$a/b", "#ops:example.org"},
		"https://app.element.io/#/room/!RoomOfVersion12/$ab?via=x": {"$ab", "!RoomOfVersion12"},
		"":                                   {},
		"ab":                                 {},
		"https://matrix.to/#/!r:example.org": {},
	} {
		eventID, room, err := parseEventReference(reference)
		if got := [2]string{eventID, room}; got != want || (err == nil) != (eventID != "") {
			t.Errorf("%q: got %q, %v", reference, got, err)
		}
	}
}
