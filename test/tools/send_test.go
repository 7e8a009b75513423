package tools

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func send(t *testing.T, from *worldtest.Agent, args agent.SendMessageArgs) agent.SendResult {
	t.Helper()
	return worldtest.Sent(t, from, roster.ToolSendMessage, args)
}

func reply(t *testing.T, from *worldtest.Agent, args agent.ReplyArgs) agent.ReplyResult {
	t.Helper()
	return worldtest.Call[agent.ReplyResult](t, from, roster.ToolReply, args)
}

func TestMessageComesFromTheAgentsOwnUserAndDoesNotEcho(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{DisplayName: "Helper"})
	sent := send(t, chat.Agent, agent.SendMessageArgs{Room: chat.Room, Text: "Deployed", Mentions: []string{chat.Person.UserID}})

	message := chat.Person.WaitForText(t, chat.Room, "Deployed")
	if want := (agent.SendResult{Status: "sent", EventID: message.ID.String(), RoomID: chat.Room}); sent != want {
		t.Errorf("got %+v, want %+v", sent, want)
	}
	if want := "@_agent_" + chat.Agent.Name + ":example.org"; message.Sender.String() != want {
		t.Errorf("the sender is %s, want %s", message.Sender, want)
	}
	if !message.Content.AsMessage().Mentions.Has(id.UserID(chat.Person.UserID)) {
		t.Errorf("the message mentions nobody: %s", message.Content.VeryRaw)
	}
	if profile, err := chat.Person.Client.GetDisplayName(t.Context(), message.Sender); err != nil || profile.DisplayName != "Helper" {
		t.Errorf("the profile is %+v (%v), want the name Helper", profile, err)
	}
	chat.Say(t, "Thanks")
	worldtest.WantTexts(t, chat.Agent.TakeThrough(t, "Thanks"), "Thanks")
}

func TestOnlyAKeyMakesASendADuplicate(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Agent.Send(t, chat.Room, "no key")
	chat.Agent.Send(t, chat.Room, "no key")

	keyed := agent.SendMessageArgs{Room: chat.Room, Text: "keyed", IdempotencyKey: "deploy-1"}
	first, second := send(t, chat.Agent, keyed), send(t, chat.Agent, keyed)
	if first.Duplicate || !second.Duplicate || second.EventID != first.EventID {
		t.Errorf("got %+v, then %+v", first, second)
	}
	other := site.NewAgent(t, "other", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	if third := send(t, other, keyed); third.Duplicate || third.EventID == first.EventID {
		t.Errorf("another agent with the same key got %+v", third)
	}
	keyed.Text = "changed"
	chat.Agent.Refused(t, "invalid_argument", roster.ToolSendMessage, keyed)
	chat.WantAnswers(t, "no key", "no key", "keyed")
}

func TestRacingRepliesWithAckAnswerOnce(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{})
	question := chat.Deliver(t, "Is the build green?")
	results := make([]agent.ReplyResult, 8)
	var racers errgroup.Group
	for i := range results {
		racers.Go(func() (err error) {
			// A model that is asked again words its answer differently.
			args := agent.ReplyArgs{Sequence: question.Sequence, Text: fmt.Sprint("Yes, wording ", i), Ack: true}
			results[i], err = worldtest.Try[agent.ReplyResult](t.Context(), chat.Agent, roster.ToolReply, args)
			return err
		})
	}
	if err := racers.Wait(); err != nil {
		t.Fatal(err)
	}
	byID := reply(t, chat.Agent, agent.ReplyArgs{Room: chat.Room, EventID: question.EventID, Text: "By id", Ack: true})
	results = slices.Concat(results, []agent.ReplyResult{byID})

	winner := slices.IndexFunc(results, func(r agent.ReplyResult) bool { return !r.Duplicate })
	chat.WantAnswers(t, fmt.Sprint("Yes, wording ", winner))
	answer := chat.Person.WaitForText(t, chat.Room, "Yes")
	for i, result := range results {
		if result.Duplicate != (i != winner) || result.Status == "sent" && result.EventID != answer.ID.String() || result.Cursor != question.Sequence {
			t.Errorf("call %d got %+v, want the event %s and the cursor %d", i, result, answer.ID, question.Sequence)
		}
	}
	if got := answer.Content.AsMessage().RelatesTo.GetReplyTo(); got.String() != question.EventID {
		t.Errorf("the answer replies to %q, want %s", got, question.EventID)
	}
	worldtest.WantTexts(t, chat.Agent.Pending(t))
}

func TestReplyAcknowledgesOnlyItsEventAndOnlyIfAsked(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{})
	first, second := chat.Deliver(t, "first"), chat.Deliver(t, "second")

	reply(t, chat.Agent, agent.ReplyArgs{Sequence: first.Sequence, Text: "Looking"})
	if got := reply(t, chat.Agent, agent.ReplyArgs{Sequence: second.Sequence, Text: "Done", Ack: true}); got.Cursor >= first.Sequence {
		t.Errorf("the cursor is %d, past the pending event %d", got.Cursor, first.Sequence)
	}
	worldtest.WantTexts(t, chat.Agent.Pending(t), "first")
	if got := reply(t, chat.Agent, agent.ReplyArgs{Sequence: first.Sequence, Text: "Found", Ack: true}); got.Cursor != second.Sequence {
		t.Errorf("the cursor is %d, want %d", got.Cursor, second.Sequence)
	}
	chat.WantAnswers(t, "Looking", "Done", "Found")
}

func TestRateLimitRefusesWithoutSendingOrAcknowledging(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{Limits: v1alpha1.Limits{SendsPerMinute: 1, Burst: 2}})
	other := site.NewAgent(t, "other", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	question := chat.Deliver(t, "question")
	keyed := agent.SendMessageArgs{Room: chat.Room, Text: "one", IdempotencyKey: "one"}
	send(t, chat.Agent, keyed)
	chat.Agent.Send(t, chat.Room, "two")

	refusal := chat.Agent.Refused(t, "rate_limited", roster.ToolReply, agent.ReplyArgs{Sequence: question.Sequence, Text: "three", Ack: true})
	if refusal.RetryAfterSeconds < 1 || refusal.RetryAfterSeconds > 60 {
		t.Errorf("retry_after_seconds is %d", refusal.RetryAfterSeconds)
	}
	if !send(t, chat.Agent, keyed).Duplicate {
		t.Error("a repeat was not answered from the first call")
	}
	worldtest.WantTexts(t, chat.Agent.Pending(t), "question")
	other.Send(t, chat.Room, "not limited")
	chat.WantAnswers(t, "one", "two")
}

func TestSendsAndDenialsAreAuditedWithoutTheirText(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{Limits: v1alpha1.Limits{SendsPerMinute: 1, Burst: 1}})
	const text = "confidential"
	chat.Agent.Send(t, chat.Room, text)
	chat.Agent.Refused(t, "rate_limited", roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: text})
	chat.Agent.Refused(t, "room_denied", roster.ToolSendMessage, agent.SendMessageArgs{Room: "#other:example.org", Text: text})
	chat.Agent.Refused(t, "tool_denied", roster.ToolCreateRoom, agent.CreateRoomArgs{Name: text})

	wait.Until(t, "the audit rows", func() error {
		audit := site.Exec(t, "audit", "--agent", chat.Agent.ID, "-o", "json")
		for _, outcome := range []string{"sent", "rate_limited", "room_denied", "tool_denied"} {
			if !strings.Contains(audit, `"`+outcome+`"`) || strings.Contains(audit, text) {
				return fmt.Errorf("want the outcome %s and no text in %s", outcome, audit)
			}
		}
		return nil
	})
}
