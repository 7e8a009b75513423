package events

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// stream is an open GET /events.
type stream struct{ lines *bufio.Scanner }

func streamHeader(reader *worldtest.Agent, lastEventID string) http.Header {
	header := http.Header{"Authorization": {"Bearer " + reader.Token}}
	if lastEventID != "" {
		header.Set("Last-Event-ID", lastEventID)
	}
	return header
}

// openStream returns once the first byte is in, which must not wait for an event.
func openStream(t *testing.T, reader *worldtest.Agent, lastEventID string) stream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Limit)
	t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, reader.Site.Pod.EventsURL, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = streamHeader(reader, lastEventID)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	s := stream{bufio.NewScanner(response.Body)}
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" || !s.lines.Scan() {
		t.Fatalf("the stream began with %s, %v: %v", response.Status, response.Header, s.lines.Err())
	}
	return s
}

// take reads the next events, and checks that the id of each is its sequence.
func (s stream) take(t *testing.T, count int) []event.Event {
	t.Helper()
	var events []event.Event
	var lastID string
	for len(events) < count && s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			lastID = value
		case "data":
			var e event.Event
			if err := json.Unmarshal([]byte(value), &e); err != nil || strconv.FormatInt(e.Sequence, 10) != lastID {
				t.Fatalf("the event with id %q is %s: %v", lastID, value, err)
			}
			events = append(events, e)
		}
	}
	if err := s.lines.Err(); err != nil {
		t.Fatalf("the stream failed after %q: %v", worldtest.Texts(events), err)
	}
	return events
}

// wantEnd reads on until the server ends the stream, and expects no further event.
func (s stream) wantEnd(t *testing.T) {
	t.Helper()
	worldtest.WantTexts(t, s.take(t, 1))
}

func TestStreamStartsAfterLastEventIDOrElseTheCursor(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, v1alpha1.AgentSpec{})
	live := openStream(t, chat.Agent, "")
	const awkward = "third\n\nid: 1\ndata: {}\r\n."
	first, second := chat.Deliver(t, "first"), chat.Deliver(t, "second")
	chat.Deliver(t, awkward)
	worldtest.WantTexts(t, live.take(t, 3), "first", "second", awkward)

	chat.Agent.Ack(t, first.Sequence)
	worldtest.WantTexts(t, openStream(t, chat.Agent, "").take(t, 2), "second", awkward)
	worldtest.WantTexts(t, openStream(t, chat.Agent, strconv.FormatInt(second.Sequence, 10)).take(t, 1), awkward)
	if cursor := chat.Agent.Cursor(t); cursor != first.Sequence {
		t.Errorf("the streams moved the cursor from %d to %d", first.Sequence, cursor)
	}
	if got := worldtest.Do(t, http.MethodGet, chat.Agent.Site.Pod.EventsURL, streamHeader(chat.Agent, "yesterday"), ""); got.Status != http.StatusBadRequest {
		t.Errorf("a Last-Event-ID that is no sequence got %+v", got)
	}
}

func TestRevocationEndsCallsAndStreamsWithoutARestart(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	for _, c := range []struct {
		name   string
		revoke func(*testing.T, *worldtest.Agent)
		status int
	}{
		{"deleted", func(t *testing.T, a *worldtest.Agent) { a.Delete(t) }, http.StatusUnauthorized},
		{"suspended", func(t *testing.T, a *worldtest.Agent) {
			a.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Suspend = true })
		}, http.StatusForbidden},
		{"without the tool", func(t *testing.T, a *worldtest.Agent) {
			a.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Tools = []v1alpha1.Tool{roster.ToolListRooms} })
		}, http.StatusForbidden},
		{"rotated with no overlap", func(t *testing.T, a *worldtest.Agent) {
			a.Edit(t, func(resource *v1alpha1.Agent) {
				resource.Spec.Token.Overlap = &metav1.Duration{}
				metav1.SetMetaDataAnnotation(&resource.ObjectMeta, "matrixconnector.dev/rotate", "leaked")
			})
		}, http.StatusUnauthorized},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			revoked := site.NewAgent(t, "revoked", v1alpha1.AgentSpec{})
			starts, open, waiting := site.Pod.Starts(), openStream(t, revoked, ""), revoked.Wait(t)

			c.revoke(t, revoked)
			open.wantEnd(t)
			// Left alone, the call would end with an empty list.
			if got, err := waiting(); err == nil {
				t.Errorf("the waiting call got %+v", got)
			}
			if got := worldtest.Do(t, http.MethodGet, site.Pod.EventsURL, streamHeader(revoked, ""), ""); got.Status != c.status {
				t.Errorf("a new stream got %+v, want %d", got, c.status)
			}
			if site.Pod.Starts() != starts {
				t.Error("the connector was restarted")
			}
		})
	}
}
