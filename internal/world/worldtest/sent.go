package worldtest

import (
	"crypto/rand"
	"encoding/json"
	"testing"

	"github.com/tidwall/sjson"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// Sent calls a tool that sends, and returns its result once that has an event id. A busy homeserver can
// leave a send queued, so it repeats the call under one idempotency key.
func Sent(t testing.TB, caller Caller, tool string, arguments any) (result agent.SendResult) {
	t.Helper()
	encoded, err := json.Marshal(arguments)
	must(t, err)
	encoded, err = sjson.SetBytes(encoded, "idempotency_key", rand.Text())
	must(t, err)
	wait.For(t, tool+" to be sent", func() bool {
		result = Call[agent.SendResult](t, caller, tool, json.RawMessage(encoded))
		return result.Status == "sent"
	})
	return result
}

// Post sends a message and returns its event id.
func (c *Client) Post(t testing.TB, room, text string) string {
	t.Helper()
	return Sent(t, c, roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: text}).EventID
}
