//go:build faults

package faults_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

var everyTool = []v1alpha1.Tool{roster.Everything}

// begin opens a request, and leaves its body and its answer to the caller. Headers end with CRLF.
func begin(t *testing.T, method, address, token, headers string) net.Conn {
	t.Helper()
	target, err := url.Parse(address)
	must(t, err)
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", target.Host)
	must(t, err)
	t.Cleanup(func() { connection.Close() })
	must(t, connection.SetDeadline(time.Now().Add(wait.Limit)))
	_, err = fmt.Fprintf(connection, "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n%s\r\n",
		method, target.Path, target.Host, token, headers)
	must(t, err)
	return connection
}

// wantAnswer reads no more of the answer than it has to.
func wantAnswer(t *testing.T, connection net.Conn, status int, words string) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(connection), nil) // Closing it would read a stream to its end.
	must(t, err)
	var body []byte
	if words != "" {
		body, _ = io.ReadAll(response.Body) // The connector may hang up on a client that goes on writing.
	}
	if response.StatusCode != status || !strings.Contains(string(body), words) {
		t.Errorf("got %s %.300q, want %d with %q", response.Status, body, status, words)
	}
}

// neverEnding sends a body that has no end, so a refusal shows that the connector did not wait for one.
func neverEnding(t *testing.T, method, address, token, start, filler string) net.Conn {
	t.Helper()
	connection := begin(t, method, address, token, "Transfer-Encoding: chunked\r\n")
	go func() {
		rest := strings.Repeat(filler, 16<<10)
		for chunk := start; ; chunk = rest {
			if _, err := fmt.Fprintf(connection, "%x\r\n%s\r\n", len(chunk), chunk); err != nil {
				return
			}
		}
	}()
	return connection
}

func announce(bytes int) string { return fmt.Sprintf("Content-Length: %d\r\n", bytes) }

func requests(t *testing.T, site *cappedSite) {
	mcp, post := site.Pod.MCPURL, http.MethodPost
	plain, withFiles := site.NewAgent(t, "plain", v1alpha1.AgentSpec{}), site.NewAgent(t, "files", v1alpha1.AgentSpec{Tools: everyTool})

	wantAnswer(t, begin(t, post, mcp, plain.Token, "Padding: "+strings.Repeat("x", 72<<10)+"\r\n"), http.StatusRequestHeaderFieldsTooLarge, "")
	wantAnswer(t, begin(t, post, mcp, plain.Token, announce(1<<20+1)), http.StatusRequestEntityTooLarge, "1 MiB")
	wantAnswer(t, begin(t, post, mcp, withFiles.Token, announce(16<<20+1)), http.StatusRequestEntityTooLarge, "16 MiB")
	for _, a := range []*worldtest.Agent{plain, withFiles} {
		wantAnswer(t, neverEnding(t, post, mcp, a.Token, `{"id": "`, "x"), http.StatusRequestEntityTooLarge, "body")
	}
	wantAnswer(t, neverEnding(t, post, mcp, plain.Token, `{"id":`+strings.Repeat("[", 32), " "), http.StatusBadRequest, "32 levels")
	wantAnswer(t, neverEnding(t, post, mcp, plain.Token, "[", "{},"), http.StatusBadRequest, "batches")
}

func pushes(t *testing.T, site *cappedSite) {
	address, token := site.Pod.AppserviceURL+"/_matrix/app/v1/transactions/endless", site.HSToken(t)
	wantAnswer(t, neverEnding(t, http.MethodPut, address, token, `{"events": ["`, "x"), http.StatusRequestEntityTooLarge, "32 MiB")
	wantAnswer(t, neverEnding(t, http.MethodPut, address, token, `{"events":`, "["), http.StatusBadRequest, "M_NOT_JSON")
}

func arguments(t *testing.T, site *cappedSite) {
	chat := site.NewChat(t, v1alpha1.AgentSpec{Tools: everyTool})
	room, over := chat.Room, func(limit int) string { return strings.Repeat("x", limit+1) }
	users := slices.Repeat([]string{chat.Person.UserID}, 51)
	for _, c := range []struct {
		tool        string
		args        any
		code, limit string
	}{
		{roster.ToolNextEvent, agent.NextEventArgs{WaitSeconds: 51}, "invalid_argument", "to 50"},
		{roster.ToolNextEvent, agent.NextEventArgs{Limit: 101}, "invalid_argument", "to 100"},
		{roster.ToolNextEvent, agent.NextEventArgs{LeaseSeconds: 3601}, "invalid_argument", "to 3600"},
		{roster.ToolReadHistory, agent.ReadHistoryArgs{Room: room, Limit: 101}, "invalid_argument", "to 100"},
		{roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: over(256 << 10)}, "too_large", "262144"},
		{roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: "Hi", Mentions: users}, "too_large", "have 50"},
		{roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: "Hi", IdempotencyKey: over(255)}, "too_large", "255"},
		{roster.ToolCreateRoom, agent.CreateRoomArgs{Name: over(255)}, "too_large", "255"},
		{roster.ToolCreateRoom, agent.CreateRoomArgs{Topic: over(4096)}, "too_large", "4096"},
		{roster.ToolCreateRoom, agent.CreateRoomArgs{InviteMXIDs: users}, "too_large", "have 50"},
		{roster.ToolCreateRoom, agent.CreateRoomArgs{InviteAgentIDs: users}, "invalid_argument", "to 50"},
		{roster.ToolReact, agent.ReactArgs{Room: room, EventID: "$id", Key: over(255)}, "too_large", "255"},
		{roster.ToolSendFile, agent.SendFileArgs{Room: room, Name: over(255), Text: "Hi"}, "too_large", "255"},
		{roster.ToolSendFile, agent.SendFileArgs{Room: room, Name: "f", Text: "Hi", Caption: over(4096)}, "too_large", "4096"},
		{roster.ToolSendFile, agent.SendFileArgs{Room: room, Name: "f", Content: make([]byte, 10<<20+1)}, "too_large", "10485760"},
		{roster.ToolGetFile, agent.GetFileArgs{Room: room, EventID: postFile(t, chat, 10<<20+1)}, "too_large", "10485760"},
	} {
		if refusal := chat.Agent.Refused(t, c.code, c.tool, c.args); !strings.Contains(refusal.Message, c.limit) {
			t.Errorf("%s: %q does not say %q", c.tool, refusal.Message, c.limit)
		}
	}
	chat.WantAnswers(t)
}

// postFile has the person send a file, and returns the event's id once the homeserver shows it.
func postFile(t *testing.T, chat *worldtest.Chat, size int) string {
	t.Helper()
	upload, err := chat.Person.Client.UploadBytes(t.Context(), make([]byte, size), "application/octet-stream")
	must(t, err)
	defer chat.Person.Settled(t, chat.Room)
	return chat.Person.Send(t, chat.Room, "m.room.message", map[string]string{"msgtype": "m.file", "body": "file", "url": upload.ContentURI.String()})
}

func numbered[Item ~string](count int, format string) (items []Item) {
	for i := range count {
		items = append(items, Item(fmt.Sprintf(format, i)))
	}
	return items
}

func manifests(t *testing.T, site *cappedSite) {
	name, people := metav1.ObjectMeta{Namespace: site.Namespace, Name: "large"}, numbered[v1alpha1.Principal](129, "@user%d:example.org")
	anAgent := func(spec v1alpha1.AgentSpec) client.Object {
		spec.ConnectorRef.Name = worldtest.ConnectorName
		return &v1alpha1.Agent{ObjectMeta: name, Spec: spec}
	}
	aConnector := func(spec v1alpha1.MatrixConnectorSpec) client.Object {
		spec.Homeserver = v1alpha1.Homeserver{URL: site.Homeserver.URL, ServerName: "example.org"}
		return &v1alpha1.MatrixConnector{ObjectMeta: name, Spec: spec}
	}
	for words, object := range map[string]client.Object{
		"spec.rooms: Too many: 257":             anAgent(v1alpha1.AgentSpec{Rooms: worldtest.Rooms(numbered[string](257, "#room%d:example.org")...)}),
		"spec.senders: Too many: 129":           anAgent(v1alpha1.AgentSpec{Senders: people}),
		"spec.invitesFrom: Too many: 129":       anAgent(v1alpha1.AgentSpec{InvitesFrom: people}),
		"spec.mayInvite: Too many: 129":         anAgent(v1alpha1.AgentSpec{MayInvite: people}),
		"spec.displayName: Too long":            anAgent(v1alpha1.AgentSpec{DisplayName: strings.Repeat("x", 101)}),
		"spec.mcp.allowedHosts: Too many: 65":   aConnector(v1alpha1.MatrixConnectorSpec{MCP: v1alpha1.MCP{AllowedHosts: numbered[string](65, "host%d")}}),
		"spec.mcp.allowedOrigins: Too many: 65": aConnector(v1alpha1.MatrixConnectorSpec{MCP: v1alpha1.MCP{AllowedOrigins: numbered[string](65, "https://host%d")}}),
		"spec.allowedAgents: Too many: 129":     aConnector(v1alpha1.MatrixConnectorSpec{AllowedAgents: make([]v1alpha1.AllowedAgents, 129)}),
		"rooms: Too many: 65": aConnector(v1alpha1.MatrixConnectorSpec{
			AllowedAgents: []v1alpha1.AllowedAgents{{Rooms: numbered[string](65, "#room%d:example.org")}},
		}),
	} {
		if err := site.World.Client.Create(t.Context(), object, client.DryRunAll); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %.400v, want %q", err, words)
		}
	}
}
