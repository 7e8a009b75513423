package plan_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/controllers/plan"
)

func TestFirstMatchingEntryAppliesAndAnInvalidOneEndsTheSearch(t *testing.T) {
	c := connector(t, `
allowedAgents:
  - {namespaces: {from: Selector, selector: {matchLabels: {team: a}}}, rooms: ["#a:x"]}
  - {namespaces: {from: Same}, rooms: ["*"]}
  - {namespaces: {from: Selector, selector: {matchExpressions: [{key: team, operator: Is}]}}, rooms: []}
  - {namespaces: {from: All}, rooms: ["*"]}`)
	for _, test := range []struct {
		namespace, team   string
		admitted, anyRoom bool
	}{
		{"matrix", "", true, true},
		{"matrix", "a", true, false},
		{"other", "a", true, false},
		{"other", "b", false, false},
	} {
		admission, err := plan.Admit(c, &metav1.ObjectMeta{Name: test.namespace, Labels: map[string]string{"team": test.team}})
		if (err == nil) != test.admitted || admission.AllowsRoom("#b:x") != test.anyRoom {
			t.Errorf("%+v gave %+v, %v", test, admission, err)
		}
	}
}

func TestRoomPatternsMatchTheWholeName(t *testing.T) {
	for _, test := range []struct {
		pattern, room string
		matches       bool
	}{
		{"*", "!id/with+slash", true},
		{"#ops:example.org", "#ops:example.org", true},
		{"#ops:example.org", "#ops:example.org.evil", false},
		{"#ops:example.org", "#OPS:example.org", false},
		{"#a-*:example.org", "#a-:example.org", true},
		{"#a-*:example.org", "#a-x/y:example.org", true},
		{"#a-*:example.org", "#b-a-x:example.org", false},
		{"#a-*:example.org", "#a-x:example.org:8448", false},
		{"#a-*:example.org", "!id:example.org", false},
		{"#*-bots-*:*", "#a-bots-1:example.org", true},
		{"#ab*ba:x", "#aba:x", false},
		{"#[ab]?:x", "#a1:x", false},
	} {
		c := connector(t, "")
		c.Spec.AllowedAgents[0].Rooms = []string{test.pattern}
		if admission, err := plan.Admit(c, &metav1.ObjectMeta{Name: c.Namespace}); err != nil || admission.AllowsRoom(test.room) != test.matches {
			t.Errorf("%+v: got the opposite, or %v", test, err)
		}
	}
}

func TestSettingsListEveryNameOfTheService(t *testing.T) {
	settings := plan.Settings(connector(t, `
mcp: {allowedHosts: ["*.Example.com.", LOCALHOST], allowedOrigins: ["https://App.example.org/"]}
expose: {mcp: {hostname: mcp.example.org}, appservice: {hostname: push.example.org}}`), "corp.local.")
	hosts := []string{"*.example.com", "127.0.0.1", "::1", "localhost", "main", "main.matrix", "main.matrix.svc", "main.matrix.svc.corp.local", "mcp.example.org"}
	if diff := cmp.Diff(hosts, settings.AllowedHosts) + cmp.Diff([]string{"https://app.example.org"}, settings.AllowedOrigins); diff != "" {
		t.Error(diff)
	}
}
