//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
)

// caller makes an agent's calls from outside the cluster.
type caller struct{ endpoint, token, userID string }

// callerFor waits for an Agent to be Ready and in its room.
func (s *suite) callerFor(t *testing.T, namespace, name string) *caller {
	t.Helper()
	userID := s.awaitJoined(t, namespace, name)
	return &caller{endpoint: s.endpoint, token: s.secret(t, namespace, name+"-matrix-token", "token"), userID: userID}
}

func (s *suite) awaitJoined(t *testing.T, namespace, name string) (userID string) {
	t.Helper()
	must(t, s.AwaitAgent(t.Context(), namespace, name))
	return s.kubectl(t, "wait", "--namespace", namespace, "agent/"+name, "--for=condition=RoomsJoined", "--timeout=5m", "--output=jsonpath={.status.userID}")
}

var (
	errUnauthorized = errors.New("the token was refused")
	errToolFailed   = errors.New("the tool failed")
)

func (c *caller) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+c.token)
	// A kept connection could lead to a pod that has since been deleted.
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		response.Body.Close()
		return nil, errUnauthorized
	}
	return response, err
}

func call[Result, Args any](ctx context.Context, c *caller, tool string, args Args) (Result, error) {
	var result Result
	transport := &mcp.StreamableClientTransport{Endpoint: c.endpoint, HTTPClient: &http.Client{Transport: c}, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return result, err
	}
	defer session.Close()
	answer, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		return result, err
	}
	text := answer.Content[0].(*mcp.TextContent).Text
	if answer.IsError {
		return result, fmt.Errorf("%w: %s", errToolFailed, text)
	}
	return result, json.Unmarshal([]byte(text), &result)
}

// verdict repeats a call until the connector has judged it, since a port-forward can drop any one
// connection. It returns the connector's refusal, if there is one. The call must be safe to repeat.
func verdict[Args any](t *testing.T, c *caller, tool string, args Args) (refusal error) {
	t.Helper()
	eventually(t, "an answer to "+tool, func(ctx context.Context) error {
		_, err := call[json.RawMessage](ctx, c, tool, args)
		if errors.Is(err, errUnauthorized) || errors.Is(err, errToolFailed) {
			refusal, err = err, nil
		}
		return err
	})
	return refusal
}

func (c *caller) pending(ctx context.Context) ([]event.Event, error) {
	result, err := call[agent.NextEventResult](ctx, c, roster.ToolNextEvent, agent.NextEventArgs{Limit: 100})
	return result.Events, err
}

// awaitPending waits until exactly these events are pending, each once, and returns them.
// Their order is not checked, since Dendrite does not push in order.
func (c *caller) awaitPending(t *testing.T, eventIDs ...string) []event.Event {
	t.Helper()
	var events []event.Event
	eventually(t, "the pending events", func(ctx context.Context) (err error) {
		if events, err = c.pending(ctx); err != nil {
			return err
		}
		var got []string
		for _, e := range events {
			got = append(got, e.EventID)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(eventIDs))) {
			return fmt.Errorf("got %+v, want %v", events, eventIDs)
		}
		return nil
	})
	return events
}

// drain is awaitPending, and then acknowledges them.
func (c *caller) drain(t *testing.T, eventIDs ...string) {
	t.Helper()
	events := c.awaitPending(t, eventIDs...)
	must(t, verdict(t, c, roster.ToolAckEvent, agent.AckEventArgs{Sequence: events[len(events)-1].Sequence}))
}

func (c *caller) awaitRefusal(t *testing.T) {
	t.Helper()
	eventually(t, "the token to be refused", func(ctx context.Context) error {
		if _, err := c.pending(ctx); !errors.Is(err, errUnauthorized) {
			return errors.Join(errors.New("no 401 yet"), err)
		}
		return nil
	})
}
