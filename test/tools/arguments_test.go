package tools

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestArgumentsAreTakenAsModelsWriteThem(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{})
	chat.Deliver(t, "first")
	second := chat.Deliver(t, "second")
	chat.Deliver(t, "third")

	next := worldtest.Call[agent.NextEventResult](t, chat.Agent, roster.ToolNextEvent, json.RawMessage(`{"limit": "2", "after": null, "wait_seconds": 1.0}`))
	worldtest.WantTexts(t, next.Events, "first", "second")
	worldtest.Call[agent.ReplyResult](t, chat.Agent, roster.ToolReply,
		json.RawMessage(fmt.Sprintf(`{"sequence": "%d", "text": "Yes", "ack": "true", "mentions": null, "room": null}`, second.Sequence)))
	worldtest.WantTexts(t, chat.Agent.Pending(t), "first", "third")
	chat.Agent.Send(t, " "+chat.Room+"\n", "padded")
	chat.WantAnswers(t, "Yes", "padded")
}

func TestBadArgumentIsNamed(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{})
	for _, c := range []struct{ tool, arguments, named string }{
		{roster.ToolNextEvent, `{"agent_id": "other"}`, "agent_id"},
		{roster.ToolNextEvent, `{"wait_secs": 1}`, "wait_secs"},
		{roster.ToolNextEvent, `{"wait_seconds": 51}`, "wait_seconds"},
		{roster.ToolNextEvent, `{"limit": 101}`, "limit"},
		{roster.ToolNextEvent, `{"limit": "many"}`, "limit"},
		{roster.ToolNextEvent, `{"lease_seconds": 3601}`, "lease_seconds"},
		{roster.ToolAckEvent, `{}`, "sequence"},
		{roster.ToolAckEvent, `{"sequence": -1}`, "sequence"},
		{roster.ToolSendMessage, `{"room": "ROOM", "text": "Hi", "agent_id": "other"}`, "agent_id"},
		{roster.ToolSendMessage, `{"room": "ROOM", "message": "Hi"}`, "message"},
		{roster.ToolSendMessage, `{"room": "ROOM", "text": " \n"}`, "text"},
		{roster.ToolSendMessage, `{"room": "ROOM", "text": "Hi", "mentions": ["Alice"]}`, "mentions"},
		{roster.ToolSendMessage, `{"text": "Hi"}`, "room"},
		{roster.ToolReply, `{"text": "Hi"}`, "sequence"},
		{roster.ToolReply, `{"room": "ROOM", "text": "Hi"}`, "event_id"},
	} {
		t.Run(c.tool+c.arguments, func(t *testing.T) {
			refusal := chat.Agent.Refused(t, "invalid_argument", c.tool, json.RawMessage(strings.Replace(c.arguments, "ROOM", chat.Room, 1)))
			if !strings.Contains(refusal.Message, c.named) {
				t.Errorf("%q does not name %s", refusal.Message, c.named)
			}
		})
	}
	chat.WantAnswers(t)
}
