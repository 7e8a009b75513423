package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEndpointIsTakenAsPeopleTypeIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("\ufeffsecret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{
		"\t HTTP://main:8080/mcp/  \n":  "http://main:8080/mcp",
		"http://main:8080":              "http://main:8080/mcp",
		"https://example.org/team/mcp/": "https://example.org/team/mcp",
	} {
		endpoint, err := NewEndpoint(typed, file, "from the environment")
		if err != nil {
			t.Fatal(err)
		}
		if token, err := endpoint.readToken(); endpoint.url.String() != want || token != "secret" {
			t.Errorf("%q: got %s with %q, %v", typed, endpoint.url, token, err)
		}
	}
}

func TestUnusableEndpointSaysWhatToSet(t *testing.T) {
	for _, c := range []struct{ url, file, token, want string }{
		{"", "", "secret", "MATRIX_MCP_URL"},
		{"main:8080/mcp", "", "secret", "with its scheme"},
		{"http://me:secret@main/mcp", "", "secret", "no user"},
		{"http://main/mcp", "", "", "--token-file"},
		{"http://main/mcp", "", "secret\nsecret", "one line"},
		{"http://main/mcp", filepath.Join(t.TempDir(), "absent"), "", "absent"},
	} {
		_, err := NewEndpoint(c.url, c.file, c.token)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
