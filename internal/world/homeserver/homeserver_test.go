package homeserver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/wait"
)

func TestRestartKeepsRoomsAndTakesUpRegistration(t *testing.T) {
	server, err := homeserver.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer server.Kill()
	alice, bob := server.NewPerson(t, "alice"), server.NewPerson(t, "bob")
	room := alice.CreateRoom(t, bob.UserID)
	bob.Join(t, room)
	bob.Say(t, room, "before")
	alice.WaitForText(t, room, "before")

	var pushed atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"after"`) {
			pushed.Store(true)
		}
		fmt.Fprint(w, "{}")
	}))
	defer service.Close()
	registration := fmt.Sprintf(`{id: watcher, url: %q, as_token: as, hs_token: hs, sender_localpart: watcher,
  namespaces: {users: [{regex: "@bob.*", exclusive: false}]}}`, service.URL)
	if err := server.Register("watcher", []byte(registration)); err != nil {
		t.Fatal(err)
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}

	bob.Say(t, room, "after")
	wait.For(t, "the push", pushed.Load)
	if got := alice.TextsOf(t, room, bob.UserID); !slices.Equal(got, []string{"before", "after"}) {
		t.Errorf("Bob's messages are %q", got)
	}
}

func TestUnknownHomeserverIsRefused(t *testing.T) {
	t.Setenv("MATRIX_TEST_HOMESERVER", "conduit")
	if _, err := homeserver.New(t.TempDir()); err == nil || !strings.Contains(err.Error(), "conduit") {
		t.Errorf("got %v, want an error that names the value", err)
	}
}
