//nolint:staticcheck // Roots are deprecated in 2026-07-28, but every revision that we serve has them.
package stdio_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// folder returns a new folder with one file, which holds its own name.
func folder(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, name), name)
	return dir
}

// withRoot returns a client that has one root, and its count of the requests for it.
func withRoot(dir string, options *mcp.ClientOptions) (*mcp.Client, *atomic.Int32) {
	client, requests := newClient(options), new(atomic.Int32)
	client.AddRoots(&mcp.Root{URI: "file://" + dir})
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "roots/list" {
				requests.Add(1)
			}
			return next(ctx, method, request)
		}
	})
	return client, requests
}

// sendPath returns the code of the refusal, or nothing if the file was taken.
func sendPath(t *testing.T, b *bridge, room, path string) string {
	t.Helper()
	_, err := worldtest.Try[agent.SendResult](t.Context(), b, roster.ToolSendFile, map[string]string{"room": room, "path": path})
	if refusal, ok := errors.AsType[*worldtest.Refusal](err); ok {
		return refusal.Code
	} else if err != nil {
		t.Fatal(err)
	}
	return ""
}

func TestTwoCallsMakeOneRequestForRootsInEveryRevision(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, allTools())
	for _, revision := range mcp.SupportedProtocolVersions() {
		dir := folder(t, revision)
		client, requests := withRoot(dir, nil)
		b := startBridge(t, chat.Agent, client, revision)
		if got := b.InitializeResult().ProtocolVersion; got != revision {
			t.Fatalf("asked for %s and got %s", revision, got)
		}
		codes := sendPath(t, b, chat.Room, revision) + sendPath(t, b, chat.Room, filepath.Join(dir, revision))
		if codes != "" || requests.Load() != 1 {
			t.Errorf("%s: %d requests for roots, and the refusals %q", revision, requests.Load(), codes)
		}
	}
}

func TestChangedRootsAreAskedForAgain(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, allTools())
	first, second := folder(t, "first"), folder(t, "second")
	client, requests := withRoot(first, nil)
	b := startBridge(t, chat.Agent, client, "2025-11-25")
	got := []string{sendPath(t, b, chat.Room, "first"), sendPath(t, b, chat.Room, "second")}
	client.RemoveRoots("file://" + first)
	client.AddRoots(&mcp.Root{URI: "file://" + second})
	got = append(got, sendPath(t, b, chat.Room, "first"), sendPath(t, b, chat.Room, "second"))
	if want := []string{"", "invalid_argument", "invalid_argument", ""}; !slices.Equal(got, want) || requests.Load() != 2 {
		t.Errorf("got %q with %d requests for roots, want %q with 2", got, requests.Load(), want)
	}
}

func TestOnlyFilesInsideTheRootsReachTheRoom(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, allTools())
	inside, outside := folder(t, "shared.txt"), folder(t, "private.txt")
	if err := errors.Join(os.Symlink(outside, inside+"/folder"), os.Symlink(outside+"/private.txt", inside+"/link")); err != nil {
		t.Fatal(err)
	}
	client, _ := withRoot(inside, nil)
	b := startBridge(t, chat.Agent, client, "")
	for _, path := range []string{
		outside + "/private.txt", "file://" + outside + "/private.txt", "../" + filepath.Base(outside) + "/private.txt",
		"link", "folder/private.txt", b.tokenFile,
	} {
		if code := sendPath(t, b, chat.Room, path); code != "invalid_argument" {
			t.Errorf("%s: got %q", path, code)
		}
	}
	withoutRoots := startBridge(t, chat.Agent, newClient(&mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}), "")
	got := []string{
		sendPath(t, withoutRoots, chat.Room, inside+"/shared.txt"),
		sendPath(t, b, "!elsewhere:example.org", "shared.txt"),
		sendPath(t, b, chat.Room, "shared.txt"),
	}
	if want := []string{"invalid_argument", "room_denied", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	posted := chat.Person.WaitForText(t, chat.Room, "shared.txt")
	file, err := b.Raw(t.Context(), roster.ToolGetFile, agent.GetFileArgs{Room: chat.Room, EventID: posted.ID.String()})
	if err != nil || file.IsError || file.Content[1].(*mcp.EmbeddedResource).Resource.Text != "shared.txt" {
		t.Errorf("fetching it gave %+v, %v", file, err)
	}
	if got := chat.Answers(t); len(got) != 1 {
		t.Errorf("the agent posted %q", got)
	}
}

func TestBridgeAndEndpointAgreeOnTheLargestFile(t *testing.T) {
	t.Parallel()
	chat := worldtest.Shared(t).NewChat(t, allTools())
	dir := t.TempDir()
	write(t, dir+"/largest", strings.Repeat("a", agent.MaxFileBytes))
	write(t, dir+"/larger", strings.Repeat("a", agent.MaxFileBytes+1))
	client, _ := withRoot(dir, nil)
	b := startBridge(t, chat.Agent, client, "")
	if fits, over := sendPath(t, b, chat.Room, "largest"), sendPath(t, b, chat.Room, "larger"); fits != "" || over != "too_large" {
		t.Errorf("got %q and %q", fits, over)
	}
}

func TestOneCallCanNeedBothRootsAndAConfirmation(t *testing.T) {
	t.Parallel()
	spec := allTools()
	spec.Confirm = []v1alpha1.Tool{roster.ToolSendFile}
	chat := worldtest.Shared(t).NewChat(t, spec)
	var shown []string
	client, requests := withRoot(folder(t, "notes.txt"), &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			shown = append(shown, request.Params.Message)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"confirm": true}}, nil
		},
	})
	code := sendPath(t, startBridge(t, chat.Agent, client, modern), chat.Room, "notes.txt")
	if code != "" || requests.Load() != 1 || len(shown) != 1 || !strings.Contains(shown[0], "notes.txt") {
		t.Errorf("got %q after %d requests for roots and the dialogs %q", code, requests.Load(), shown)
	}
	chat.Person.WaitForText(t, chat.Room, "notes.txt")
}
