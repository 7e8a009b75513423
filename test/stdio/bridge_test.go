package stdio_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestLegacyRollsBackHTTPAndStdioWithoutARestart(t *testing.T) {
	t.Parallel()
	site := worldtest.NewSite(t, worldtest.Options{})
	a := site.NewAgent(t, "helper", v1alpha1.AgentSpec{})
	starts := site.Pod.Starts()
	wantRevision := func(want string) *bridge {
		t.Helper()
		overHTTP, overStdio := site.NewClient(t, a.Token), startBridge(t, a, newClient(nil), "")
		overHTTP.ListRooms(t)
		worldtest.Call[agent.ListRoomsResult](t, overStdio, roster.ToolListRooms, nil)
		session, err := overHTTP.Session(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if h, s := session.InitializeResult().ProtocolVersion, overStdio.InitializeResult().ProtocolVersion; h != want || s != want {
			t.Errorf("HTTP speaks %s and stdio %s, want %s", h, s, want)
		}
		return overStdio
	}

	before := wantRevision(modern)
	site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) { spec.MCP.Protocol = string(roster.ProtocolLegacy) })
	wantRevision("2025-11-25")
	if _, err := before.Raw(t.Context(), roster.ToolListRooms, nil); err == nil || !strings.Contains(err.Error(), "unsupported protocol version") {
		t.Errorf("a pipe that was open already is still served %s: %v", modern, err)
	}
	site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) { spec.MCP.Protocol = string(roster.ProtocolBoth) })
	wantRevision(modern)
	if site.Pod.Starts() != starts {
		t.Error("the connector was restarted")
	}
}

func TestBridgeTakesUpARotatedToken(t *testing.T) {
	t.Parallel()
	a := worldtest.Shared(t).NewAgent(t, "helper", v1alpha1.AgentSpec{Token: v1alpha1.Token{Overlap: &metav1.Duration{}}})
	b := startBridge(t, a, newClient(nil), "")
	old := a.Token
	a.Edit(t, func(resource *v1alpha1.Agent) {
		resource.Annotations = map[string]string{v1alpha1.RotateAnnotation: "1"}
	})
	wait.For(t, "the old token to end", func() bool {
		_, err := b.Raw(t.Context(), roster.ToolListRooms, nil)
		return err != nil && strings.Contains(err.Error(), "401")
	})
	wait.For(t, "the new token", func() bool { a.WaitReady(t); return a.Token != old })

	write(t, b.tokenFile, a.Token)
	worldtest.Call[agent.ListRoomsResult](t, b, roster.ToolListRooms, nil)
	if log := b.log.String(); strings.Contains(log, old) || strings.Contains(log, a.Token) {
		t.Errorf("a token is in the log: %s", log)
	}
}

func TestBridgeRidesOutARestart(t *testing.T) {
	site := worldtest.Exclusive(t).Site
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	b := startBridge(t, chat.Agent, newClient(nil), "")
	site.Kill()

	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() {
		next, err := worldtest.Try[agent.NextEventResult](t.Context(), b, roster.ToolNextEvent, agent.NextEventArgs{WaitSeconds: 50})
		if err != nil || !slices.Equal(worldtest.Texts(next.Events), []string{"are you back?"}) {
			t.Errorf("the poll gave %+v, %v", next, err)
		}
	})
	calls.Go(func() {
		args := agent.SendMessageArgs{Room: chat.Room, Text: "sent with no key"}
		if _, err := worldtest.Try[agent.SendResult](t.Context(), b, roster.ToolSendMessage, args); err != nil {
			t.Error(err)
		}
	})
	wait.For(t, "both calls to wait", func() bool { return strings.Count(b.log.String(), "Waiting for the connector") == 2 })
	site.Start(t)
	chat.Say(t, "are you back?")
	calls.Wait()

	chat.Person.WaitForText(t, chat.Room, "sent with no key")
	if got := chat.Answers(t); len(got) != 1 {
		t.Errorf("the agent posted %q", got)
	}
}

func TestURLWithATrailingSlashWorksOverHTTPAndStdio(t *testing.T) {
	t.Parallel()
	a := worldtest.Shared(t).NewAgent(t, "helper", v1alpha1.AgentSpec{})
	a.URL += "/"
	a.ListRooms(t)
	worldtest.Call[agent.ListRoomsResult](t, startBridge(t, a, newClient(nil), ""), roster.ToolListRooms, nil)
}
