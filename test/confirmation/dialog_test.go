package confirmation_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

const modern = "2026-07-28"

var (
	forms = &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}}
	yes   = mcp.InputResponseMap{"confirm": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"confirm": true}}}
)

func call(t *testing.T, session *mcp.ClientSession, args agent.SendMessageArgs, state string, answers mcp.InputResponseMap) *mcp.CallToolResult {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: send, Arguments: args, RequestState: state, InputResponses: answers})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func refusedWith(result *mcp.CallToolResult, code string) bool {
	return result.IsError && strings.Contains(result.Content[0].(*mcp.TextContent).Text, `"code":"`+code+`"`)
}

func TestOnlyAModernClientThatShowsFormsGetsADialog(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, confirming(send))
	for name, c := range map[string]struct {
		revision    string
		elicitation *mcp.ElicitationCapabilities
		dialog      bool
	}{
		"forms":            {modern, forms, true},
		"no mode named":    {modern, &mcp.ElicitationCapabilities{}, true},
		"links only":       {modern, &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}, false},
		"no elicitation":   {modern, nil, false},
		"forms, 2025-11":   {"2025-11-25", forms, false},
		"forms, 2025-06":   {"2025-06-18", forms, false},
		"nothing, 2025-03": {"2025-03-26", nil, false},
	} {
		result := call(t, connect(t, chat.Agent, c.revision, c.elicitation), agent.SendMessageArgs{Room: chat.Room, Text: name}, "", nil)
		if result.NeedsInput() != c.dialog || refusedWith(result, required) == c.dialog {
			t.Errorf("%s: got %+v", name, result)
		}
	}
	wantPosted(t, chat)
}

func TestAcceptedDialogActsOnceOnWhatItShowed(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, confirming(send))
	session := connect(t, chat.Agent, modern, forms)
	args := agent.SendMessageArgs{Room: chat.Room, Text: "as shown"}
	dialog := call(t, session, args, "", nil)
	if shown := dialog.InputRequests["confirm"].(*mcp.ElicitParams).Message; !strings.Contains(shown, chat.Room) || !strings.Contains(shown, args.Text) {
		t.Errorf("the dialog says %q", shown)
	}

	if result := call(t, session, args, "", yes); !result.NeedsInput() {
		t.Errorf("a yes with no state gave %+v", result)
	}
	for _, forged := range []string{rand.Text(), `{"confirmed":true}`, dialog.RequestState + "A"} {
		if result := call(t, session, args, forged, yes); !refusedWith(result, invalid) {
			t.Errorf("the state %q gave %+v", forged, result)
		}
	}
	if result := call(t, session, agent.SendMessageArgs{Room: chat.Room, Text: "not shown"}, dialog.RequestState, yes); !refusedWith(result, invalid) {
		t.Errorf("other arguments gave %+v", result)
	}
	if result := call(t, session, args, dialog.RequestState, yes); result.IsError || result.NeedsInput() {
		t.Errorf("the yes gave %+v", result)
	}
	if result := call(t, session, args, dialog.RequestState, yes); !refusedWith(result, invalid) {
		t.Errorf("a replay gave %+v", result)
	}
	wantPosted(t, chat, "as shown")
}

func TestAnythingButAYesIsAFinalNo(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, confirming(send))
	session := connect(t, chat.Agent, modern, forms)
	for name, answers := range map[string]mcp.InputResponseMap{
		"declined":         {"confirm": &mcp.ElicitResult{Action: "decline", Content: map[string]any{"confirm": true}}},
		"cancelled":        {"confirm": &mcp.ElicitResult{Action: "cancel"}},
		"box not ticked":   {"confirm": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"confirm": false}}},
		"empty form":       {"confirm": &mcp.ElicitResult{Action: "accept"}},
		"not a boolean":    {"confirm": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"confirm": []any{true}}}},
		"another question": {"other": yes["confirm"]},
		"no answer":        nil,
	} {
		args := agent.SendMessageArgs{Room: chat.Room, Text: name}
		state := call(t, session, args, "", nil).RequestState
		if result := call(t, session, args, state, answers); !refusedWith(result, invalid) {
			t.Errorf("%s gave %+v", name, result)
		}
		if result := call(t, session, args, state, yes); !refusedWith(result, invalid) {
			t.Errorf("a yes after %s gave %+v", name, result)
		}
		args.ConfirmationToken = state
		chat.Agent.Refused(t, invalid, send, args)
	}
	wantPosted(t, chat)
}
