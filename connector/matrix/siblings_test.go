package matrix_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/matrix-connector/operator/connector/matrix"
)

func TestNextPageSkipsNoEventOfTheSameDepth(t *testing.T) {
	for end, want := range map[string]string{
		// Dendrite's, after an event at depth 5 and stream position 42.
		"t4_1042": "t5_41",
		// Dendrite's at the start of a room, Synapse's and Conduit's.
		"t1_7": "t1_7", "t4-1042_0_0_0_0": "t4-1042_0_0_0_0", "t4_1042_0": "t4_1042_0", "1042": "1042",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"chunk": [], "end": %q}`, end)
		}))
		t.Cleanup(server.Close)
		client, err := matrix.New(matrix.Config{URL: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		if page, err := client.As("@a:x").Messages(t.Context(), "!r:x", "", 10); err != nil || page.Next != want {
			t.Errorf("after %q comes %q, %v, want %q", end, page.Next, err, want)
		}
	}
}
