package conversations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	mxevent "maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func send(t *testing.T, chat *worldtest.Chat, tool string, arguments any) string {
	t.Helper()
	return worldtest.Sent(t, chat.Agent, tool, arguments).EventID
}

func TestTextStaysTextAndPingsNobody(t *testing.T) {
	chat := newChat(t, "All")
	content := contentOf(t, chat, chat.Agent.Post(t, chat.Room, "@room **look** <b onclick=x>here</b> [go](javascript:x) "+chat.Person.UserID))
	want := "@room <strong>look</strong> &lt;b onclick=x&gt;here&lt;/b&gt; go (javascript:x) " + chat.Person.UserID
	if content.Get("formatted_body").Str != want || content.Get(`m\.mentions`).Raw != "{}" {
		t.Errorf("the content is %s", content)
	}
}

func TestOnlyAListedMentionNotifies(t *testing.T) {
	chat := newChat(t, "All")
	chat.Agent.Post(t, chat.Room, "@room Alice "+chat.Person.UserID)
	listed := send(t, chat, roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "done", Mentions: []string{chat.Person.UserID}})
	if got := contentOf(t, chat, listed).Get(`m\.mentions.user_ids.0`).Str; got != chat.Person.UserID {
		t.Errorf("the message mentions %q", got)
	}
	if chat.Agent.Site.Homeserver.Kind == homeserver.Dendrite {
		return // its push rules are older than m.mentions
	}
	client := chat.Person.Client
	var highlighted []gjson.Result
	wait.For(t, "a notification", func() bool {
		answer, err := client.MakeRequest(t.Context(), "GET", client.BuildClientURL("v3", "notifications")+"?only=highlight", nil, nil)
		check(t, err)
		highlighted = gjson.GetBytes(answer, "notifications.#.event.event_id").Array()
		return len(highlighted) > 0
	})
	if len(highlighted) != 1 || highlighted[0].Str != listed {
		t.Errorf("the person was notified of %v", highlighted)
	}
}

func longAnswer(lines int) string {
	var answer strings.Builder
	answer.WriteString("Here it is:\n\n```go\n")
	for i := range lines {
		fmt.Fprintf(&answer, "line%05d := a < b && \"ünïcödé\" != c // and a comment\n", i)
	}
	return answer.String() + "```\n\nThe end."
}

func TestLongAnswerIsSplitInOrderWithItsCodeBlock(t *testing.T) {
	chat := newChat(t, "All")
	answer := longAnswer(3500)
	chat.Agent.Send(t, chat.Room, answer)
	chat.Person.WaitForText(t, chat.Room, "The end.")
	parts := chat.Answers(t)
	for i, part := range parts {
		if strings.Count(part, "```") != 2 {
			t.Errorf("part %d does not open and close its code block", i)
		}
	}
	if len(answer) < 200_000 || strings.ReplaceAll(strings.Join(parts, ""), "``````go\n", "") != answer {
		t.Errorf("the %d parts do not add up to the %d bytes", len(parts), len(answer))
	}
}

func TestEachPartCountsAgainstTheRateLimit(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{Limits: v1alpha1.Limits{SendsPerMinute: 1, Burst: 2}})
	chat.Agent.Send(t, chat.Room, longAnswer(400))
	chat.Agent.Refused(t, "rate_limited", roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "more"})
	chat.Person.WaitForText(t, chat.Room, "The end.")
	if parts := len(chat.Answers(t)); parts != 2 {
		t.Errorf("the answer has %d parts", parts)
	}
}

func TestAgentReactsAndChangesOnlyItsOwnMessages(t *testing.T) {
	chat := newChat(t, "All")
	theirs, own := chat.Say(t, "theirs"), chat.Agent.Post(t, chat.Room, "draft")
	chat.Agent.TakeThrough(t, "theirs")
	// The homeserver would now let the agent delete anything.
	_, err := chat.Person.Client.SendStateEvent(t.Context(), id.RoomID(chat.Room), mxevent.StatePowerLevels, "", withRedactLevelZero(t, chat))
	check(t, err)

	reaction := contentOf(t, chat, send(t, chat, roster.ToolReact, agent.ReactArgs{Room: chat.Room, EventID: theirs, Key: "👀"}))
	if reaction.Get(`m\.relates_to.key`).Str != "👀" || reaction.Get(`m\.relates_to.event_id`).Str != theirs {
		t.Errorf("the reaction is %s", reaction)
	}
	send(t, chat, roster.ToolReact, agent.ReactArgs{Room: chat.Room, EventID: theirs, Key: "👀"})
	edit := contentOf(t, chat, send(t, chat, roster.ToolEditMessage, agent.EditMessageArgs{Room: chat.Room, EventID: own, Text: "*final*"}))
	if edit.Get(`m\.new_content.formatted_body`).Str != "<em>final</em>" || edit.Get(`m\.relates_to.event_id`).Str != own {
		t.Errorf("the edit is %s", edit)
	}
	chat.Agent.Refused(t, "too_large", roster.ToolEditMessage, agent.EditMessageArgs{Room: chat.Room, EventID: own, Text: longAnswer(1000)})
	chat.Agent.Refused(t, "not_found", roster.ToolEditMessage, agent.EditMessageArgs{Room: chat.Room, EventID: theirs, Text: "mine now"})
	chat.Agent.Refused(t, "not_found", roster.ToolDeleteMessage, agent.DeleteMessageArgs{Room: chat.Room, EventID: theirs})
	chat.Agent.Refused(t, "not_found", roster.ToolReact, agent.ReactArgs{Room: chat.Room, EventID: "$nothing", Key: "👀"})

	send(t, chat, roster.ToolDeleteMessage, agent.DeleteMessageArgs{Room: chat.Room, EventID: own})
	wait.For(t, "the message to go", func() bool { return !contentOf(t, chat, own).Get("body").Exists() })
	if contentOf(t, chat, theirs).Get("body").Str != "theirs" {
		t.Error("the person's message is gone")
	}
	wantTexts(t, take(t, chat))
}

func withRedactLevelZero(t *testing.T, chat *worldtest.Chat) (levels object) {
	check(t, chat.Person.Client.StateEvent(t.Context(), id.RoomID(chat.Room), mxevent.StatePowerLevels, "", &levels))
	levels["redact"] = 0
	return levels
}

func TestPersonSeesTheAgentTyping(t *testing.T) {
	chat := newChat(t, "All")
	since := ""
	for _, typing := range []bool{true, false} {
		worldtest.Call[agent.SetTypingResult](t, chat.Agent, roster.ToolSetTyping, agent.SetTypingArgs{Room: chat.Room, Typing: &typing})
		wait.For(t, fmt.Sprint("typing to be ", typing), func() bool {
			answer, err := chat.Person.Client.SyncRequest(t.Context(), 1000, since, "", false, "")
			check(t, err)
			room := answer.Rooms.Join[id.RoomID(chat.Room)]
			since = answer.NextBatch
			return room != nil && slices.ContainsFunc(room.Ephemeral.Events, func(e *mxevent.Event) bool {
				return e.Type.Type == "m.typing" && strings.Contains(string(e.Content.VeryRaw), chat.Agent.UserID) == typing
			})
		})
	}
}

func TestHistoryIsPagedForARoomAndAThread(t *testing.T) {
	chat := newChat(t, "None")
	root := chat.Say(t, "root")
	post(t, chat, inThread(root, text("one")))
	chat.Say(t, "aside")
	send(t, chat, roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "two", ThreadID: root})
	post(t, chat, inThread(root, text("three")))
	// Dendrite shows an event in its room before it shows it in its thread.
	chat.Person.Settled(t, chat.Room)

	for thread, want := range map[string][]string{"": {"root", "one", "aside", "two", "three"}, root: {"root", "one", "two", "three"}} {
		var events []event.Event
		for args := (agent.ReadHistoryArgs{Room: chat.Room, ThreadID: thread, Limit: 2}); ; {
			page := worldtest.Call[agent.ReadHistoryResult](t, chat.Agent, roster.ToolReadHistory, args)
			events = append(page.Events, events...)
			if args.Before = page.Before; args.Before == "" {
				break
			}
		}
		wantTexts(t, events, want...)
		if first, own := events[0], events[len(events)-2]; first.SenderName != "Alice" || first.Sequence != 0 || !own.SenderIsAgent {
			t.Errorf("the history is %+v", events)
		}
	}
}

func TestConversationToolsKeepToTheRoomsAccess(t *testing.T) {
	chat := newChat(t, "All")
	room, own := chat.Room, chat.Agent.Post(t, chat.Room, "mine")
	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Rooms[0].Access = "Read" })
	for tool, arguments := range map[string]any{
		roster.ToolReact:         agent.ReactArgs{Room: room, EventID: own, Key: "👀"},
		roster.ToolEditMessage:   agent.EditMessageArgs{Room: room, EventID: own, Text: "new"},
		roster.ToolDeleteMessage: agent.DeleteMessageArgs{Room: room, EventID: own},
		roster.ToolSetTyping:     agent.SetTypingArgs{Room: room},
	} {
		chat.Agent.Refused(t, "room_denied", tool, arguments)
	}
	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Rooms[0].Access = "Write" })
	chat.Agent.Refused(t, "room_denied", roster.ToolReadHistory, agent.ReadHistoryArgs{Room: room})
}
