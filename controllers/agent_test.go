package controllers_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/controllers"
)

func TestAgentAppliedBeforeItsConnectorWaitsThenGetsTheDefaults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", `rooms: [{room: "#ops:example.org"}]`)
	s.contains(s.waiting(agent, v1alpha1.ReasonConnectorNotFound), s.namespace+"/main")
	connector := s.connector("")
	s.ready(agent)

	entry := s.pod.entry(agent)
	want := roster.Agent{
		ID: s.namespace + "/helper", Revision: entry.Revision, UserID: "@_agent_helper:" + connector.Spec.Homeserver.ServerName,
		Tokens:  []roster.Token{{Digest: roster.Digest(s.token(agent))}},
		Rooms:   []roster.Room{{Room: "#ops:example.org", Access: roster.AccessReadWrite, Deliver: roster.DeliverThreads}},
		Senders: []string{"*"},
		Tools: []string{
			roster.ToolNextEvent, roster.ToolAckEvent, roster.ToolSendMessage, roster.ToolReply,
			roster.ToolListRooms, roster.ToolReadHistory, roster.ToolSetTyping,
		},
		Limits: roster.Limits{SendsPerMinute: 30, Burst: 10, AgentTurns: 20, Pending: 100000},
	}
	if diff := cmp.Diff(want, entry); diff != "" {
		t.Error(diff)
	}
	secret := get[corev1.Secret](s, "helper-matrix-token")
	if agent.Status.UserID != want.UserID || agent.Status.Endpoint != string(secret.Data["url"]) || !metav1.IsControlledBy(secret, agent) {
		t.Errorf("the status is %+v, and the Secret's owners are %v", agent.Status, secret.OwnerReferences)
	}
	s.condition(agent, v1alpha1.ConditionRoomsJoined, metav1.ConditionTrue, v1alpha1.ReasonJoined)
}

func TestEveryRuleReachesTheRosterAndAnEmptyListGrantsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.connector("")
	agent := s.agent("helper", `
displayName: Helper
rooms: [{room: "!id", access: Read, deliver: All}]
invitesFrom: [planner]
senders: []
mayInvite: ["@*:example.org"]
tools: []
confirm: [matrix_create_room]
extraEvents: [Reaction]
limits: {sendsPerMinute: 1, burst: 2, agentTurns: 0, pending: 3}
serviceAccountName: runner`)
	s.ready(agent)
	entry := s.pod.entry(agent)
	want := roster.Agent{
		ID: entry.ID, Revision: entry.Revision, UserID: agent.Status.UserID, DisplayName: "Helper", ServiceAccount: "runner",
		Rooms:       []roster.Room{{Room: "!id", Access: roster.AccessRead, Deliver: roster.DeliverAll}},
		InvitesFrom: []string{"planner"}, MayInvite: []string{"@*:example.org"},
		Confirm: []string{roster.ToolCreateRoom}, ExtraEvents: []string{roster.ExtraReaction},
		Limits: roster.Limits{SendsPerMinute: 1, Burst: 2, Pending: 3},
	}
	if diff := cmp.Diff(want, entry); diff != "" {
		t.Error(diff)
	}
	if agent.Status.TokenSecret != "" || s.exists(&corev1.Secret{ObjectMeta: s.named("helper-matrix-token")}) {
		t.Error("an Agent with a ServiceAccount has a token Secret")
	}
}

func TestEditedAgentIsInProgressUntilServedAndSettled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", "")
	s.ready(s.connector(""), agent)

	s.pod.frozen = true
	s.patch(agent, `spec: {rooms: [{room: "#ops:example.org"}]}`)
	s.waiting(agent, v1alpha1.ReasonProgressing)

	s.pod.frozen = false
	uninvited := []roster.Problem{{Reason: roster.ReasonNotInvited, Message: "Invite @helper to #ops."}}
	s.pod.editAgents(func(report *roster.AgentReport) { report.Settled, report.Rooms = false, uninvited })
	s.contains(s.condition(agent, v1alpha1.ConditionRoomsJoined, metav1.ConditionFalse, roster.ReasonNotInvited), "Invite @helper")
	s.waiting(agent, v1alpha1.ReasonProgressing)

	s.pod.editAgents(func(report *roster.AgentReport) { report.Rooms = uninvited })
	s.ready(agent)
	s.expectEvent(agent, corev1.EventTypeWarning, roster.ReasonNotInvited)

	s.pod.editAgents(func(report *roster.AgentReport) {
		report.Problem = &roster.Problem{Reason: roster.ReasonUserRefused, Message: "The name is taken."}
	})
	s.contains(s.stalled(agent, roster.ReasonUserRefused), "The name is taken.")
}

func TestSuspendedAgentIsCurrentWithoutTheHomeserver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", "")
	s.ready(s.connector(""), agent)
	s.pod.editAgents(func(report *roster.AgentReport) { report.Settled = false })
	s.patch(agent, `spec: {suspend: true}`)
	s.expect(agent, kstatus.CurrentStatus, v1alpha1.ReasonSuspended)
	if !s.pod.entry(agent).Suspended {
		t.Error("the roster does not suspend it")
	}
}

func TestDeletedAgentLosesItsTokenAndNoOtherNotices(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leaver, held, stayer := s.agent("leaver", ""), s.agent("held", ""), s.agent("stayer", "")
	s.ready(s.connector(""), leaver, held, stayer)
	token, entry, version := s.token(leaver), s.pod.entry(stayer), stayer.ResourceVersion

	s.remove(leaver)
	s.patch(held, `metadata: {finalizers: [example.org/other-tool]}`)
	s.remove(held)
	s.eventually("both to leave the roster", func() bool { return len(s.pod.served.Agents) == 1 })
	s.stalled(s.agent("broken", `token: {secretTemplate: {labels: {"not a label": x}}}`), v1alpha1.ReasonChildInvalid)

	// Its old Secret is still there, as when the garbage collector is slow.
	again := s.agent("leaver", "")
	s.ready(again, stayer)
	if s.pod.accepts(token) || !s.pod.accepts(s.token(again)) {
		t.Error("want the old token dead and a new one working")
	}
	if !cmp.Equal(entry, s.pod.entry(stayer)) || stayer.ResourceVersion != version {
		t.Error("the other agent was touched")
	}
}

func TestDeletedOrDamagedRosterIsWrittenAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ready(s.connector(""), s.agent("helper", ""))
	s.pod.frozen = true
	original := get[corev1.Secret](s, "main-roster")
	restored := func() bool { return cmp.Equal(get[corev1.Secret](s, "main-roster").Data, original.Data) }
	s.remove(original)
	s.eventually("the same roster", restored)

	s.stopOperator()
	s.patch(original.DeepCopy(), `stringData: {roster.json.gz: damaged}`)
	s.startOperator()
	s.eventually("the same roster", restored)
}

func TestRosterThatCannotBeWrittenShowsOnTheConnector(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector, agent := s.connector(""), s.agent("helper", "")
	s.ready(connector, agent)
	s.traffic.fail("PATCH secrets/main-roster")
	s.patch(agent, `spec: {displayName: Helper}`)
	s.contains(s.waiting(connector, v1alpha1.ReasonRetrying), "main-roster")
	s.waiting(agent, v1alpha1.ReasonProgressing)
	s.traffic.fail("")
	s.ready(connector, agent)
}

func TestStalledConnectorStillPublishesARevocation(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector, agent := s.connector(""), s.agent("helper", "")
	s.ready(connector, agent)
	s.patch(connector, `spec: {podTemplate: {wrong: true}}`)
	s.stalled(connector, v1alpha1.ReasonPodTemplateInvalid)
	token := s.token(agent)
	s.remove(agent)
	s.eventually("the token to end", func() bool { return !s.pod.accepts(token) })
}

func TestAgentsStopBeingReadyWhenThePodStaysAway(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(options *controllers.Options) { options.RestartGrace = 200 * time.Millisecond })
	agent := s.agent("helper", "")
	s.ready(s.connector(""), agent)
	s.pod.down = true
	s.waiting(agent, v1alpha1.ReasonConnectorUnavailable)
	s.pod.down = false
	s.ready(agent)
}
