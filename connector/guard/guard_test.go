package guard

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/agent/agenttest"
	"github.com/matrix-connector/operator/connector/roster"
)

func newGuard(t *testing.T, next http.HandlerFunc) http.Handler {
	t.Helper()
	service := agenttest.New(t)
	suspended := agenttest.Agent("suspended")
	suspended.Suspended = true
	service.Serve(t, agenttest.Agent("helper", roster.ToolNextEvent), agenttest.Agent("filer", roster.ToolSendFile), suspended)
	return New(service.Service, next)
}

func unreachable(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s %s reached the handler with Host %q and %v", r.Method, r.URL.Path, r.Host, r.Header)
	}
}

func request(method, path, token string, body io.Reader) *http.Request {
	r := httptest.NewRequest(method, "http://127.0.0.1:8080"+path, body)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func answer(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestBadHostOrOriginNeverReachesAHandler(t *testing.T) {
	guarded := newGuard(t, unreachable(t))
	for _, c := range []struct {
		host    string
		origins []string
		field   string
	}{
		{"other.example.org", nil, "spec.mcp.allowedHosts"},
		{"", nil, "spec.mcp.allowedHosts"},
		{"other.example.org", []string{"https://app.example.org"}, "spec.mcp.allowedHosts"},
		{"127.0.0.1", []string{"https://other.example.org"}, "spec.mcp.allowedOrigins"},
		{"127.0.0.1", []string{"http://127.0.0.1"}, "spec.mcp.allowedOrigins"},
		{"127.0.0.1", []string{"null"}, "spec.mcp.allowedOrigins"},
		{"127.0.0.1", []string{""}, "spec.mcp.allowedOrigins"},
		{"127.0.0.1", []string{"https://app.example.org", "https://other.example.org"}, "spec.mcp.allowedOrigins"},
	} {
		for _, route := range []string{"POST /mcp", "GET /mcp", "OPTIONS /mcp", "GET /events", "OPTIONS /events", "GET /"} {
			// The answer is the same with a wrong token, so it tells nothing about tokens.
			for _, token := range []string{"helper", "wrong"} {
				method, path, _ := strings.Cut(route, " ")
				r := request(method, path, token, nil)
				r.Host, r.Header["Origin"] = c.host, c.origins
				r.Header.Set("X-Forwarded-Host", "127.0.0.1")
				r.Header.Set("Access-Control-Request-Method", http.MethodPost)
				w := answer(guarded, r)
				if w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), c.field) || w.Header().Get("Access-Control-Allow-Origin") != "" {
					t.Errorf("%s with %+v: got %d %v %s", route, c, w.Code, w.Header(), w.Body)
				}
			}
		}
	}
}

func TestAllowedOriginGetsAPreflightAndCanReadARefusal(t *testing.T) {
	guarded := newGuard(t, unreachable(t))
	for method, want := range map[string]int{http.MethodOptions: http.StatusNoContent, http.MethodPost: http.StatusUnauthorized} {
		r := request(method, "/mcp", "", nil)
		r.Header.Set("Origin", "https://app.example.org")
		r.Header.Set("Access-Control-Request-Method", http.MethodPost)
		r.Header.Set("Access-Control-Request-Headers", "authorization,mcp-method")
		w := answer(guarded, r)
		if w.Code != want || w.Header().Get("Access-Control-Allow-Origin") != "https://app.example.org" ||
			method == http.MethodOptions && w.Header().Get("Access-Control-Allow-Headers") != "authorization,mcp-method" {
			t.Errorf("%s: got %d %v", method, w.Code, w.Header())
		}
	}
}

func TestBearerDecidesWhoGetsIn(t *testing.T) {
	guarded := newGuard(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	refusals := map[string]bool{}
	for header, want := range map[string]int{
		"Bearer helper": 202, "bearer  helper ": 202, "Bearer suspended": 403,
		"": 401, "Bearer": 401, "Bearer wrong": 401, "Bearer HELPER": 401, "Basic helper": 401, "helper": 401,
		"Bearer " + roster.Digest("helper"): 401, "Bearer helper|Bearer filer": 401,
	} {
		r := request(http.MethodPost, "/mcp?access_token=helper", "", nil)
		r.Header["Authorization"] = strings.Split(header, "|")
		w := answer(guarded, r)
		if w.Code != want {
			t.Errorf("%q: got %d, want %d", header, w.Code, want)
		}
		if want == http.StatusUnauthorized {
			refusals[w.Header().Get("WWW-Authenticate")+"|"+w.Body.String()] = true
		}
	}
	for refusal := range refusals {
		if len(refusals) > 1 || !strings.HasPrefix(refusal, "Bearer|") {
			t.Errorf("want one plain challenge for every wrong token, got %q", refusal)
		}
	}
	if w := answer(guarded, request(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "", nil)); w.Code != http.StatusNotFound {
		t.Errorf("looking for OAuth gave %d", w.Code)
	}
}

func TestNobodyIsServedBeforeTheFirstRoster(t *testing.T) {
	w := answer(New(agenttest.New(t).Service, unreachable(t)), request(http.MethodPost, "/mcp", "helper", nil))
	if w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("got %d %v", w.Code, w.Header())
	}
}

// drain answers as the SDK does when a body cannot be read.
func drain(w http.ResponseWriter, r *http.Request) {
	_, err := io.Copy(io.Discard, r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	} else if err != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
}

func upload(token string, size int, announced bool) *http.Request {
	r := request(http.MethodPost, "/mcp", token, strings.NewReader(strings.Repeat(" ", size)))
	if !announced {
		r.ContentLength = -1
	}
	return r
}

func TestBodyLimitDependsOnTheAgent(t *testing.T) {
	guarded := newGuard(t, drain)
	for token, limit := range map[string]int{"helper": 1 << 20, "filer": 16 << 20} {
		for _, announced := range []bool{true, false} {
			at, over := answer(guarded, upload(token, limit, announced)).Code, answer(guarded, upload(token, limit+1, announced)).Code
			if at != http.StatusOK || over != http.StatusRequestEntityTooLarge {
				t.Errorf("%s, announced %t: got %d at the limit and %d over it", token, announced, at, over)
			}
		}
	}
}

func TestOneAgentsLoadDoesNotShutOutAnother(t *testing.T) {
	var guarded http.Handler
	open := 0
	// Each request makes the next from inside the handler, so all of them are open together.
	guarded = newGuard(t, func(w http.ResponseWriter, r *http.Request) {
		drain(w, r)
		switch open++; open {
		case 1:
			answer(guarded, upload("filer", maxFileBodyBytes, false))
		case 2:
			own, other := answer(guarded, upload("filer", 0, true)).Code, answer(guarded, upload("helper", 0, true)).Code
			if own != http.StatusTooManyRequests || other != http.StatusOK {
				t.Errorf("got %d for the agent and %d for the other", own, other)
			}
		}
	})
	answer(guarded, upload("filer", maxFileBodyBytes, true))
	if left := guarded.(*guard).load.bytes; open != 3 || len(left) != 0 {
		t.Errorf("%d requests were served, and the load left is %v", open, left)
	}
}

// deadlines records what a handler asks of its connection.
type deadlines struct {
	*httptest.ResponseRecorder
	read, write time.Time
}

func (d *deadlines) SetReadDeadline(at time.Time) error  { d.read = at; return nil }
func (d *deadlines) SetWriteDeadline(at time.Time) error { d.write = at; return nil }

func TestTransfersHaveDeadlinesButWaitingDoesNot(t *testing.T) {
	for _, size := range []int{0, 1} {
		connection := &deadlines{ResponseRecorder: httptest.NewRecorder()}
		newGuard(t, func(w http.ResponseWriter, _ *http.Request) {
			// With no body to end it, a read deadline would cancel a stream.
			if connection.read.IsZero() != (size == 0) || !connection.write.IsZero() {
				t.Errorf("before the answer to %d bytes: %+v", size, connection)
			}
			_, _ = io.WriteString(w, "late")
		}).ServeHTTP(connection, upload("helper", size, true))
		if connection.write.IsZero() {
			t.Error("the write had no deadline")
		}
	}
}
