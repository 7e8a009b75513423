// Package confirmation_test checks that a tool in an Agent's confirm list acts once, and only when it was confirmed.
package confirmation_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }

const (
	required = "confirmation_required"
	invalid  = "confirmation_invalid"
	send     = roster.ToolSendMessage
)

func confirming(tools ...v1alpha1.Tool) v1alpha1.AgentSpec {
	return v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{roster.Everything}, Confirm: tools}
}

// ask makes the first of the two calls, and returns the arguments of the second.
func ask(t *testing.T, chat *worldtest.Chat, text string) agent.SendMessageArgs {
	t.Helper()
	args := agent.SendMessageArgs{Room: chat.Room, Text: text}
	if args.ConfirmationToken = chat.Agent.Refused(t, required, send, args).ConfirmationToken; args.ConfirmationToken == "" {
		t.Fatal("the refusal has no token")
	}
	return args
}

// wantPosted checks all that the agent has said. Sends leave in order, so a last one shows that none is on its way.
func wantPosted(t *testing.T, chat *worldtest.Chat, want ...string) {
	t.Helper()
	worldtest.Call[agent.SendResult](t, chat.Agent, send, ask(t, chat, "the end"))
	chat.Person.WaitForText(t, chat.Room, "the end")
	if got := chat.Answers(t); !slices.Equal(got[:len(got)-1], want) {
		t.Errorf("the agent posted %q, want %q and the end", got, want)
	}
}

// connect returns a session that hands input_required to the test instead of answering it.
func connect(t *testing.T, a *worldtest.Agent, revision string, elicitation *mcp.ElicitationCapabilities) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		Capabilities:   &mcp.ClientCapabilities{Elicitation: elicitation},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	transport := &mcp.StreamableClientTransport{Endpoint: a.URL, HTTPClient: &http.Client{Transport: worldtest.Bearer(a.Token)}}
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return session
}
