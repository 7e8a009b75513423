// Package stdio_test runs the commands of the agent's side, stdio and smoke, against a real connector.
package stdio_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }

const modern = "2026-07-28"

func allTools() v1alpha1.AgentSpec {
	return v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{roster.Everything}}
}

func newClient(options *mcp.ClientOptions) *mcp.Client {
	return mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options)
}

// bridge is a client that has started `matrix-connector stdio`.
type bridge struct {
	*mcp.ClientSession
	tokenFile string
	log       syncBuffer
}

// startBridge connects in the given revision, or in the latest that works if that is empty.
func startBridge(t *testing.T, a *worldtest.Agent, client *mcp.Client, revision string) *bridge {
	t.Helper()
	b := &bridge{tokenFile: filepath.Join(t.TempDir(), "token")}
	write(t, b.tokenFile, a.Token+"\n")
	command := a.Site.Command(t, "stdio", "--url", a.URL, "--token-file", b.tokenFile, "--retry-for", "5m")
	command.Stderr = &b.log
	// Closing its input has to be enough to end it.
	command.Cancel = nil
	var err error
	b.ClientSession, err = client.Connect(t.Context(), &mcp.CommandTransport{Command: command}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatalf("%v\n%s", err, &b.log)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Errorf("%v\n%s", err, &b.log)
		}
	})
	return b
}

// Raw implements worldtest.Caller.
func (b *bridge) Raw(ctx context.Context, tool string, arguments any) (*mcp.CallToolResult, error) {
	return b.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

type syncBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
