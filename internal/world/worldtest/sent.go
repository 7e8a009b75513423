package worldtest

import (
	"crypto/rand"
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// Sent calls a tool that sends, and returns its result once that has an event id. A busy homeserver can
// leave a send queued, so it repeats the call, under an idempotency key of its own if the call has none.
// Duplicate is that of the first result.
func Sent(t testing.TB, caller Caller, tool string, arguments any) (result agent.SendResult) {
	t.Helper()
	encoded, err := json.Marshal(arguments)
	must(t, err)
	if !gjson.GetBytes(encoded, "idempotency_key").Exists() {
		encoded, err = sjson.SetBytes(encoded, "idempotency_key", rand.Text())
		must(t, err)
	}
	result = Call[agent.SendResult](t, caller, tool, json.RawMessage(encoded))
	duplicate := result.Duplicate
	wait.For(t, tool+" to be sent", func() bool {
		if result.Status != "sent" {
			result = Call[agent.SendResult](t, caller, tool, json.RawMessage(encoded))
		}
		return result.Status == "sent"
	})
	result.Duplicate = duplicate
	return result
}

// Post sends a message and returns its event id.
func (c *Client) Post(t testing.TB, room, text string) string {
	t.Helper()
	return Sent(t, c, roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: text}).EventID
}
