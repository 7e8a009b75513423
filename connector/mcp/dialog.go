package mcp

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// confirmKey names both the input request and the one field of its form.
	confirmKey = "confirm"
	// maxShown is how many characters of one argument a dialog shows.
	maxShown = 2000
)

var confirmForm = &jsonschema.Schema{
	Type:       "object",
	Properties: map[string]*jsonschema.Schema{confirmKey: {Type: "boolean", Title: "Allow this call"}},
	Required:   []string{confirmKey},
}

// showsDialogs reports whether the client can take an input_required result with a form.
// The SDK would send one to any client.
func showsDialogs(req *sdk.CallToolRequest) bool {
	client := req.ClientCapabilities()
	if req.ProtocolVersion() < modernRevision || client == nil || client.Elicitation == nil {
		return false
	}
	return client.Elicitation.Form != nil || client.Elicitation.URL == nil
}

// dialog asks for a confirmation. The request state comes back from the client, so it is trusted
// with nothing: it is the token, which the store has bound to the agent, the tool and the arguments.
func dialog(t *tool, args any, token string) *sdk.CallToolResult {
	return &sdk.CallToolResult{
		RequestState: token,
		InputRequests: sdk.InputRequestMap{confirmKey: &sdk.ElicitParams{
			Message:         fmt.Sprintf("%s (%s)?\n%s", t.plain.Title, t.plain.Name, t.parameters.show(args)),
			RequestedSchema: confirmForm,
		}},
	}
}

func saidYes(req *sdk.CallToolRequest) bool {
	answer, ok := req.Params.InputResponses[confirmKey].(*sdk.ElicitResult)
	return ok && answer.Action == "accept" && answer.Content[confirmKey] == true
}

// show lists the arguments as they were understood, one to a line. Text is quoted, so that
// it cannot pass for another argument or for the dialog's own words.
func (p *parameters) show(args any) string {
	var lines strings.Builder
	for _, field := range p.fields {
		value := reflect.ValueOf(args).Elem().FieldByIndex(field.index)
		if value.IsZero() || field.name == tokenArgument {
			continue
		}
		var text string
		switch value := reflect.Indirect(value).Interface().(type) {
		case []byte:
			text = fmt.Sprintf("%d bytes", len(value))
		case string, []string:
			text = fmt.Sprintf("%q", value)
		default:
			text = fmt.Sprint(value)
		}
		if shown := fmt.Sprintf("%.*s", maxShown, text); len(shown) < len(text) {
			text = fmt.Sprintf("%s… (%d more bytes not shown)", shown, len(text)-len(shown))
		}
		fmt.Fprintf(&lines, "\n%s: %s", field.name, text)
	}
	return lines.String()
}
