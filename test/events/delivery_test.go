package events

import (
	"slices"
	"testing"

	"maunium.net/go/mautrix"
	mautrixevent "maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func sayInThread(t *testing.T, chat *worldtest.Chat, root, text string) {
	t.Helper()
	chat.Person.Send(t, chat.Room, "m.room.message", mautrixevent.MessageEventContent{
		MsgType: mautrixevent.MsgText, Body: text, RelatesTo: new(mautrixevent.RelatesTo).SetThread(id.EventID(root), id.EventID(root)),
	})
}

func TestDeliverAndSendersDecideWhoIsWoken(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	// The witness gets everything, and so keeps the messages in order.
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	bob := site.NewPerson(t, "bob")
	bob.Join(t, chat.Room)
	root := chat.Deliver(t, "root").EventID
	cases := []struct {
		deliver string
		senders []v1alpha1.Principal
		want    []string
		agent   *worldtest.Agent
	}{
		{deliver: "None"},
		{deliver: "Mentions", want: []string{"mention", "Bob's mention"}},
		{deliver: "Threads", want: []string{"mention", "in the thread", "Bob's mention"}},
		{deliver: "All", want: []string{"plain", "mention", "in the thread", "Bob's mention"}},
		{deliver: "All", senders: []v1alpha1.Principal{v1alpha1.Principal(bob.UserID)}, want: []string{"Bob's mention"}},
	}
	var everyone []string
	for i, c := range cases {
		a := site.NewAgent(t, "listener", v1alpha1.AgentSpec{Senders: c.senders, Rooms: []v1alpha1.RoomGrant{{Room: chat.Room, Deliver: c.deliver}}})
		worldtest.Call[agent.SendResult](t, a, roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: a.Name, ThreadID: root})
		chat.Agent.WaitForText(t, a.Name)
		cases[i].agent, everyone = a, append(everyone, a.UserID)
	}

	chat.Deliver(t, "plain")
	chat.Say(t, "mention", everyone...)
	chat.Agent.WaitForText(t, "mention")
	sayInThread(t, chat, root, "in the thread")
	chat.Agent.WaitForText(t, "in the thread")
	bob.Say(t, chat.Room, "Bob's mention", everyone...)
	chat.Agent.WaitForText(t, "Bob's mention")
	for _, c := range cases {
		// A scan of the witness's own can be ahead of the push that reaches the others.
		if len(c.want) > 0 {
			c.agent.WaitForText(t, "Bob's mention")
		}
		fromPeople := slices.DeleteFunc(c.agent.Pending(t), func(e event.Event) bool { return e.SenderIsAgent })
		if got := worldtest.Texts(fromPeople); !slices.Equal(got, c.want) {
			t.Errorf("deliver %s from %q: got %q, want %q", c.deliver, c.senders, got, c.want)
		}
	}
}

func TestInviteGrantsARoomWhileTheInviterMatches(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	alice, stranger := site.NewPerson(t, "alice"), site.NewPerson(t, "stranger")
	helper := site.NewAgent(t, "helper", v1alpha1.AgentSpec{InvitesFrom: []v1alpha1.Principal{v1alpha1.Principal(alice.UserID)}})

	unwanted := stranger.CreateRoom(t, helper.UserID)
	stranger.Say(t, unwanted, "from a stranger", helper.UserID)
	direct := alice.CreateRoomWith(t, &mautrix.ReqCreateRoom{Preset: "trusted_private_chat", IsDirect: true, Invite: []id.UserID{id.UserID(helper.UserID)}})
	helper.WaitJoined(t, direct)
	alice.Say(t, direct, "no mention")
	if got := helper.TakeThrough(t, "no mention"); len(got) != 1 || !got[0].IsDirect {
		t.Errorf("got %+v, want one direct message", got)
	}
	if got := stranger.Membership(t, unwanted, helper.UserID); got == "join" {
		t.Error("the agent joined the stranger's room")
	}
	helper.Refused(t, "room_denied", roster.ToolSendMessage, agent.SendMessageArgs{Room: unwanted, Text: "leaked"})

	helper.Send(t, direct, "granted")
	helper.Update(t, func(spec *v1alpha1.AgentSpec) { spec.InvitesFrom = nil })
	helper.Refused(t, "room_denied", roster.ToolSendMessage, agent.SendMessageArgs{Room: direct, Text: "leaked"})
}

func TestEachAgentOfARoomHasItsOwnOutbox(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Deliver(t, "before the second agent")
	second := site.NewAgent(t, "second", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	chat.Say(t, "for both")

	worldtest.WantTexts(t, chat.Agent.TakeThrough(t, "for both"), "before the second agent", "for both")
	worldtest.WantTexts(t, second.TakeThrough(t, "for both"), "for both")
}
