package conversations_test

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestSilentStreamKeepsAProxyAwake(t *testing.T) {
	t.Parallel()
	helper := worldtest.Shared(t).NewAgent(t, "helper", v1alpha1.AgentSpec{})
	ctx, cancel := context.WithTimeout(t.Context(), wait.Limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(helper.URL, "/mcp")+"/events", nil)
	check(t, err)
	response, err := worldtest.Bearer(helper.Token).RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	if got := response.Header.Get("X-Accel-Buffering"); got != "no" {
		t.Errorf("X-Accel-Buffering is %q", got)
	}
	// One comment opens the stream, and the second is a heartbeat.
	for lines, comments := bufio.NewReader(response.Body), 0; comments < 2; {
		line, err := lines.ReadString('\n')
		check(t, err)
		if strings.HasPrefix(line, ":") {
			comments++
		}
	}
}
