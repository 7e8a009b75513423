package events

import (
	"bufio"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/agent/agenttest"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/guard"
	"github.com/matrix-connector/operator/connector/roster"
)

func start(t *testing.T) (agenttest.Fixture, func(token, lastEventID string) *http.Response) {
	t.Helper()
	service := agenttest.New(t)
	service.Serve(t, agenttest.Agent("helper", roster.ToolNextEvent), agenttest.Agent("writer", roster.ToolSendMessage))
	server := httptest.NewServer(guard.New(service.Service, NewHandler(service.Service, slog.New(slog.DiscardHandler))))
	t.Cleanup(server.Close)
	return service, func(token, lastEventID string) *http.Response {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Last-Event-Id": {lastEventID}}
		response, err := (&http.Client{Timeout: time.Minute}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { response.Body.Close() })
		return response
	}
}

// next returns the next event of a stream, and checks that its id is its sequence.
func next(t *testing.T, lines *bufio.Scanner) (e event.Event) {
	t.Helper()
	var id string
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
		case "id":
			id = value
		case "data":
			if err := json.Unmarshal([]byte(value), &e); err != nil || id != strconv.FormatInt(e.Sequence, 10) {
				t.Fatalf("id %s with %s: %v", id, value, err)
			}
			return e
		}
	}
	t.Fatalf("the stream ended: %v", lines.Err())
	return e
}

func TestStreamStartsAtOnceResumesAndLeavesTheCursor(t *testing.T) {
	service, open := start(t)
	lines := bufio.NewScanner(open("helper", "").Body)
	if !lines.Scan() || !strings.HasPrefix(lines.Text(), ":") {
		t.Fatalf("an empty stream began with %q, %v", lines.Text(), lines.Err())
	}
	const tricky = "first\r\n\nid: 1\ndata: {}\n\n"
	service.Say(t, "helper", tricky)
	service.Say(t, "helper", "second")
	first, second := next(t, lines), next(t, lines)
	resumed := next(t, bufio.NewScanner(open("helper", strconv.FormatInt(first.Sequence, 10)).Body))
	if first.Text != tricky || second.Text != "second" || resumed.Sequence != second.Sequence {
		t.Errorf("got %+v and %+v, then resumed with %+v", first, second, resumed)
	}
	pending, err := service.NextEvent(service.As(t.Context(), t, "helper"), agent.NextEventArgs{Limit: 10})
	if len(pending.Events) != 2 {
		t.Errorf("pending are %+v, %v", pending, err)
	}
}

func TestStreamEndsWithItsToken(t *testing.T) {
	service, open := start(t)
	response := open("helper", "")
	service.Serve(t)
	if _, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("got %d, %v", response.StatusCode, err)
	}
}

func TestRefusalsHaveAStatusAndAToolsError(t *testing.T) {
	_, open := start(t)
	want := func(response *http.Response, status int, code string) {
		t.Helper()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), `{"error":{"code":"`+code) {
			t.Errorf("got %d %s, want %d %s", response.StatusCode, body, status, code)
		}
	}
	want(open("writer", ""), http.StatusForbidden, "tool_denied")
	want(open("helper", "$event"), http.StatusBadRequest, "invalid_argument")
	want(open("helper", "-1"), http.StatusBadRequest, "invalid_argument")
	response := open("helper", "")
	for i := 0; i < 100 && response.StatusCode == http.StatusOK; i++ {
		response = open("helper", "")
	}
	want(response, http.StatusTooManyRequests, "rate_limited")
}

func TestNoIdentityGetsNoStream(t *testing.T) {
	service, _ := start(t)
	w := httptest.NewRecorder()
	NewHandler(service.Service, slog.New(slog.DiscardHandler)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/events", nil))
	if w.Code != http.StatusForbidden {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}
