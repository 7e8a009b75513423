package controllers_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
)

func TestNamespaceIsAdmittedThenShutOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector, own, guest := s.connector(""), s.agent("helper", ""), s.agent("team/helper", "")
	s.contains(s.stalled(guest, v1alpha1.ReasonNamespaceNotAllowed), "spec.allowedAgents", s.team)
	s.ready(own)
	if len(s.pod.served.Agents) != 1 || s.exists(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.team, Name: "helper-matrix-token"}}) {
		t.Error("an Agent that is not admitted has an entry or a token")
	}

	team := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.team}}
	s.patch(connector, `spec: {allowedAgents: [{namespaces: {from: Same}}, {namespaces: {from: Selector, selector: {matchLabels: {matrix: "yes"}}}}]}`)
	s.ready(connector)
	s.patch(team, `metadata: {labels: {matrix: "yes"}}`)
	s.ready(guest)
	token := s.token(guest)
	if want := "@_agent_" + s.team + "_helper:" + connector.Spec.Homeserver.ServerName; guest.Status.UserID != want || !s.pod.accepts(token) {
		t.Errorf("want the user %s with a working token, got %s", want, guest.Status.UserID)
	}

	s.patch(team, `metadata: {labels: {matrix: null}}`)
	s.stalled(guest, v1alpha1.ReasonNamespaceNotAllowed)
	s.eventually("the token to end", func() bool { return !s.pod.accepts(token) })
	s.ready(own)
}

func TestRoomOutsideTheNamespacesPatternsIsClosed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector(`allowedAgents: [{namespaces: {from: All}, rooms: ["#team-*:example.org"]}]`)
	agent := s.agent("team/helper", `rooms: [{room: "#team-ops:example.org"}, {room: "#board:example.org"}]`)
	s.contains(s.stalled(agent, v1alpha1.ReasonRoomNotAllowed), "#board:example.org")
	s.eventually("its token to work", func() bool { return s.pod.accepts(s.token(agent)) })
	if diff := cmp.Diff([]roster.Room{
		{Room: "#team-ops:example.org", Access: roster.AccessReadWrite, Deliver: roster.DeliverThreads},
		{Room: "#board:example.org", Access: roster.AccessNone, Deliver: roster.DeliverNone},
	}, s.pod.entry(agent).Rooms); diff != "" {
		t.Error(diff)
	}
	s.patch(connector, `spec: {allowedAgents: [{namespaces: {from: All}}]}`)
	s.ready(agent)
}

func TestInvalidSelectorStallsTheConnector(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector(`allowedAgents: [{namespaces: {from: Selector, selector: {matchExpressions: [{key: team, operator: Is}]}}}]`)
	s.contains(s.stalled(connector, v1alpha1.ReasonSelectorInvalid), "allowedAgents[0]", `"Is"`)
}

func TestAgentOfAConnectorInAnUnwatchedNamespaceIsTold(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.contains(s.stalled(s.agent("helper", `connectorRef: {namespace: elsewhere}`), v1alpha1.ReasonConnectorNotFound), "--watch-namespaces")
}
