package tools

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestCreatedRoomSeatsItsCreatorAndInvitees(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	alice := site.NewPerson(t, "alice")
	creator := site.NewAgent(t, "creator", v1alpha1.AgentSpec{Tools: everyTool, MayInvite: []v1alpha1.Principal{"@*:example.org", "shared/*"}})
	guest := site.NewAgent(t, "guest", v1alpha1.AgentSpec{InvitesFrom: []v1alpha1.Principal{v1alpha1.Principal(creator.Name)}})

	args := agent.CreateRoomArgs{Name: "Incident", InviteAgentIDs: []string{guest.Name}, InviteMXIDs: []string{alice.UserID}, IdempotencyKey: "incident-1"}
	room := worldtest.Sent(t, creator, roster.ToolCreateRoom, args).RoomID
	creator.Send(t, room, "Opened")
	if again := worldtest.Sent(t, creator, roster.ToolCreateRoom, args); !again.Duplicate || again.RoomID != room {
		t.Errorf("the repeat got %+v, want the room %s", again, room)
	}
	// The name comes from the homeserver, after the grant.
	wait.Until(t, "the room to be listed", func() error {
		if diff := cmp.Diff([]agent.Room{{RoomID: room, Name: "Incident", Access: "ReadWrite", Joined: true}}, creator.ListRooms(t)); diff != "" {
			return fmt.Errorf("the creator's rooms (-want +got):\n%s", diff)
		}
		return nil
	})

	alice.Join(t, room)
	alice.Say(t, room, "No mention")
	creator.WaitForText(t, "No mention")
	guest.WaitJoined(t, room)
	guest.Send(t, room, "Here")
	if got := creator.WaitForText(t, "Here"); !got.SenderIsAgent || got.Sender != guest.UserID {
		t.Errorf("the guest's message is %+v", got)
	}
}

func TestOneBadInviteeMeansNoRoom(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	alice := site.NewPerson(t, "alice")
	anyone := []v1alpha1.Principal{"*"}
	open := site.NewAgent(t, "open", v1alpha1.AgentSpec{Tools: everyTool, MayInvite: anyone})
	narrow := site.NewAgent(t, "narrow", v1alpha1.AgentSpec{Tools: everyTool, MayInvite: []v1alpha1.Principal{v1alpha1.Principal(alice.UserID)}})
	willing := site.NewAgent(t, "willing", v1alpha1.AgentSpec{InvitesFrom: anyone})

	refused := func(creator *worldtest.Agent, args agent.CreateRoomArgs, codes ...string) {
		t.Helper()
		args.InviteMXIDs = append(args.InviteMXIDs, alice.UserID)
		_, err := worldtest.Try[agent.SendResult](t.Context(), creator, roster.ToolCreateRoom, args)
		if refusal, ok := errors.AsType[*worldtest.Refusal](err); !ok || !slices.Contains(codes, refusal.Code) {
			t.Errorf("inviting %q and %q gave %v, want %s", args.InviteAgentIDs, args.InviteMXIDs, err, codes)
		}
	}
	refused(narrow, agent.CreateRoomArgs{InviteMXIDs: []string{"@bob:example.org"}}, "invite_denied")
	refused(narrow, agent.CreateRoomArgs{InviteAgentIDs: []string{willing.Name}}, "invite_denied")
	refused(open, agent.CreateRoomArgs{InviteAgentIDs: []string{narrow.Name}}, "invite_denied")
	refused(open, agent.CreateRoomArgs{InviteAgentIDs: []string{"nobody"}}, "invite_denied")
	refused(open, agent.CreateRoomArgs{InviteMXIDs: []string{willing.UserID}}, "invite_denied")
	refused(open, agent.CreateRoomArgs{InviteMXIDs: []string{"@_agent__connector:example.org"}}, "invite_denied")
	refused(open, agent.CreateRoomArgs{InviteAgentIDs: []string{"_connector"}}, "invite_denied")
	// A spelling may also be refused as malformed.
	for _, ownUser := range []string{
		"@_agent__connector:example.org", " @_agent__connector:example.org\n", "@_AGENT__Connector:example.org",
		"@_agent__connector:EXAMPLE.org", "@_agent__connector:example.org.", "_agent__connector:example.org",
		"_agent__connector", "_connector", " _Connector ", "shared/_connector", "/connector",
	} {
		refused(open, agent.CreateRoomArgs{InviteMXIDs: []string{ownUser}}, "invite_denied", "invalid_argument")
		refused(open, agent.CreateRoomArgs{InviteAgentIDs: []string{ownUser}}, "invite_denied", "invalid_argument")
	}

	// An allowed invite shows that Alice's list of invites is up to date.
	room := worldtest.Sent(t, open, roster.ToolCreateRoom, agent.CreateRoomArgs{InviteMXIDs: []string{alice.UserID}}).RoomID
	var invites []id.RoomID
	var since string
	wait.For(t, "Alice's invite", func() bool {
		news, err := alice.Client.SyncRequest(t.Context(), 1000, since, "", false, "")
		if err != nil {
			t.Fatal(err)
		}
		since, invites = news.NextBatch, slices.AppendSeq(invites, maps.Keys(news.Rooms.Invite))
		return slices.Contains(invites, id.RoomID(room))
	})
	if len(invites) != 1 {
		t.Errorf("Alice is invited to %q, want only %s", invites, room)
	}
	if rooms := append(open.ListRooms(t), narrow.ListRooms(t)...); len(rooms) != 1 {
		t.Errorf("the creators have the rooms %+v, want only %s", rooms, room)
	}
}
