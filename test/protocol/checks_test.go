package protocol

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// statuses returns what /mcp and /events answer to a request that would otherwise send text to the room.
func statuses(t *testing.T, chat *worldtest.Chat, text string, pairs ...string) (onMCP worldtest.Response, onEvents int) {
	t.Helper()
	site := chat.Agent.Site
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, site.Pod.EventsURL, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = headers(chat.Agent.Token, pairs...)
	request.Host = request.Header.Get("Host")
	stream, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	return post(t, site, chat.Agent.Token, sendCall(chat.Room, text), pairs...), stream.StatusCode
}

// checkAllowlist tries each value of a header, and shows by the room that only the allowed ones reached a handler.
func checkAllowlist(t *testing.T, site *worldtest.Site, header, field string, allowed, refused []string) {
	t.Helper()
	chat := site.NewChat(t, v1alpha1.AgentSpec{Limits: v1alpha1.Limits{Burst: 100}})
	for _, value := range refused {
		onMCP, onEvents := statuses(t, chat, "leaked", header, value)
		if onMCP.Status != http.StatusForbidden || onEvents != http.StatusForbidden || !strings.Contains(onMCP.Body, field) {
			t.Errorf("%s %q: got %d (%s) and %d, want 403 naming %s", header, value, onMCP.Status, onMCP.Body, onEvents, field)
		}
	}
	for _, value := range allowed {
		if onMCP, onEvents := statuses(t, chat, "passed", header, value); onMCP.Status != http.StatusOK || onEvents != http.StatusOK {
			t.Errorf("%s %q: got %d (%s) and %d, want 200", header, value, onMCP.Status, onMCP.Body, onEvents)
		}
	}
	chat.WantAnswers(t, slices.Repeat([]string{"passed"}, len(allowed))...)
}

func TestOnlyTheServicesNamesAndLoopbackAreAllowedHosts(t *testing.T) {
	t.Parallel()
	checkAllowlist(t, worldtest.Shared(t), "Host", "spec.mcp.allowedHosts",
		[]string{
			"main", "main:8080", "main.shared", "main.shared.svc:8080", "main.shared.svc.cluster.local",
			"main.shared.svc.cluster.local.:8080", "MAIN.Shared.SVC", "localhost:41234", "127.0.0.1:41234", "[::1]:41234",
		},
		[]string{"elsewhere.example", "main.other.svc", "main.shared.svc.elsewhere.example", "localhost.elsewhere.example", "192.0.2.7:8080"})
}

func TestNoOriginIsAllowedByDefault(t *testing.T) {
	t.Parallel()
	checkAllowlist(t, worldtest.Shared(t), "Origin", "spec.mcp.allowedOrigins", nil, []string{"https://app.example.org", "http://localhost", "null"})
}

func TestAllowlistsChangeWithoutARestart(t *testing.T) {
	site := worldtest.Exclusive(t).Site
	starts := site.Pod.Starts()
	site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) {
		spec.MCP.AllowedHosts = []string{"mcp.example.org"}
		spec.MCP.AllowedOrigins = []string{"https://app.example.org", "https://*.team.example.org"}
	})
	defer site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) { spec.MCP = v1alpha1.MCP{} })

	checkAllowlist(t, site, "Host", "spec.mcp.allowedHosts", []string{"mcp.example.org", "main"}, []string{"a.mcp.example.org"})
	checkAllowlist(t, site, "Origin", "spec.mcp.allowedOrigins",
		[]string{"https://app.example.org", "https://a.team.example.org"},
		[]string{"http://app.example.org", "https://app.example.org:8443", "https://team.example.org", "https://otherteam.example.org"})

	preflight := worldtest.Do(t, http.MethodOptions, site.Pod.MCPURL, http.Header{
		"Origin":                         {"https://app.example.org"},
		"Access-Control-Request-Method":  {"POST"},
		"Access-Control-Request-Headers": {"authorization"},
	}, "")
	if preflight.Status != http.StatusNoContent || preflight.Header.Get("Access-Control-Allow-Origin") != "https://app.example.org" ||
		!strings.Contains(strings.ToLower(preflight.Header.Get("Access-Control-Allow-Headers")), "authorization") {
		t.Errorf("the preflight got %+v", preflight)
	}
	if got := site.Pod.Starts(); got != starts {
		t.Errorf("the connector was started %d more times", got-starts)
	}
}

func TestProbesPassUnderThePodsAddress(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if got := worldtest.Do(t, http.MethodGet, site.Pod.ProbeURL+path, http.Header{"Host": {"192.0.2.7:9090"}}, ""); got.Status != http.StatusOK {
			t.Errorf("%s: got %d", path, got.Status)
		}
	}
}

func TestOversizedBodiesAndBatchesSendNothing(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	send := sendCall(chat.Room, "leaked")
	for _, c := range []struct {
		name, body string
		want       int
	}{
		{"one byte over 1 MiB", send + strings.Repeat(" ", 1<<20+1-len(send)), http.StatusRequestEntityTooLarge},
		{"a batch", " [" + send + "]", http.StatusBadRequest},
		{"cut short", send[:len(send)-1], http.StatusBadRequest},
	} {
		// With Expect, the refusal is read before the server closes the connection on an unread body.
		if got := post(t, site, chat.Agent.Token, c.body, "Expect", "100-continue"); got.Status != c.want {
			t.Errorf("%s: got %d (%s), want %d", c.name, got.Status, got.Body, c.want)
		}
	}
	send = sendCall(chat.Room, "passed")
	post(t, site, chat.Agent.Token, send+strings.Repeat(" ", 1<<20-len(send)))
	chat.WantAnswers(t, "passed")
}
