//go:build faults

package faults_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matrix-connector/operator/internal/world/wait"
)

// exchange is a request that a proxy has read, and can pass on when and as often as it likes.
type exchange struct {
	request *http.Request
	body    []byte
	next    http.Handler
}

func readExchange(r *http.Request, next http.Handler) exchange {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		hangUp()
	}
	return exchange{r.Clone(context.Background()), body, next}
}

// forward does not depend on the client, so a request lands even if its sender was killed.
func (e exchange) forward() *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(context.Background(), wait.Limit)
	defer cancel()
	request := e.request.Clone(ctx)
	request.Body = io.NopCloser(bytes.NewReader(e.body))
	answer := httptest.NewRecorder()
	e.next.ServeHTTP(answer, request)
	return answer
}

func (e exchange) isSend() bool {
	return e.request.Method == http.MethodPut && strings.Contains(e.request.URL.Path, "/send/m.room.message/")
}

func (e exchange) isSendOf(userID, room string) bool {
	return e.isSend() && e.request.URL.Query().Get("user_id") == userID && strings.Contains(e.request.URL.Path, room)
}

func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // The client may have been killed.
}

func answerWith(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // The client may have been killed.
}

// hangUp ends a handler by closing its connection.
func hangUp() { panic(http.ErrAbortHandler) }

// mischief mishandles one exchange.
type mischief func(http.ResponseWriter, exchange)

// trap applies a mischief to a number of exchanges.
type trap struct {
	mutex    sync.Mutex
	matches  func(exchange) bool
	mischief mischief
	left     int
	// sprung counts the exchanges that were mishandled to the end.
	sprung atomic.Int64
}

// set returns once the trap has sprung so many times.
func (t *trap) set(ctx context.Context, times int, matches func(exchange) bool, m mischief) error {
	t.mutex.Lock()
	t.matches, t.mischief, t.left = matches, m, times
	goal := t.sprung.Load() + int64(times)
	t.mutex.Unlock()
	return await(ctx, "requests to mishandle", &t.sprung, goal)
}

// spring reports whether the trap has dealt with the exchange.
func (t *trap) spring(w http.ResponseWriter, e exchange) bool {
	t.mutex.Lock()
	m, caught := t.mischief, t.left > 0 && t.matches(e)
	if caught {
		t.left--
	}
	t.mutex.Unlock()
	if caught {
		defer t.sprung.Add(1)
		m(w, e)
	}
	return caught
}

// requestProxy stands between the connector and the homeserver.
type requestProxy struct {
	trap
	// sends counts the messages that the homeserver took without mischief.
	sends atomic.Int64
	// forgotten has the transaction ids that the homeserver is made not to know again.
	forgotten sync.Map
	overlaps  overlaps
}

func (p *requestProxy) serve(next http.Handler) http.Handler {
	next = p.overlaps.watch(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := readExchange(r, next)
		if _, forgotten := p.forgotten.Load(path.Base(r.URL.Path)); forgotten {
			e.request.URL.Path += rand.Text()
			e.request.URL.RawPath = ""
		}
		if p.spring(w, e) {
			return
		}
		answer := e.forward()
		if e.isSend() && answer.Code == http.StatusOK {
			p.sends.Add(1)
		}
		relay(w, answer)
	})
}

// forget passes a send on, and has its transaction id forgotten once the room's history shows it.
func (p *requestProxy) forget(e exchange) {
	var sent struct {
		EventID string `json:"event_id"`
	}
	if json.Unmarshal(e.forward().Body.Bytes(), &sent) != nil || sent.EventID == "" {
		return
	}
	room, _, _ := strings.Cut(e.request.URL.Path, "/send/")
	look := exchange{request: httptest.NewRequest(http.MethodGet, room+"/messages?dir=b&limit=50&"+e.request.URL.RawQuery, nil), next: e.next}
	look.request.Header = e.request.Header
	for range 200 {
		if strings.Contains(look.forward().Body.String(), sent.EventID) {
			p.forgotten.Store(path.Base(e.request.URL.Path), true)
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// pushProxy stands between the homeserver and the connector.
type pushProxy struct {
	trap
	// deaf drops every push.
	deaf atomic.Bool
	// refused counts the pushes that a running connector did not take.
	refused atomic.Int64
}

func (p *pushProxy) serve(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := readExchange(r, next)
		switch {
		case r.Method != http.MethodPut:
			relay(w, e.forward())
		case p.deaf.Load():
			answerWith(w, http.StatusOK, "{}")
		case !p.spring(w, e):
			relay(w, p.insist(r.Context(), e))
		}
	})
}

// insist repeats a push until it is taken. A homeserver would wait ever longer after each kill,
// and most messages would then come by scans, which leaves the pushes untried.
func (p *pushProxy) insist(ctx context.Context, e exchange) *httptest.ResponseRecorder {
	for {
		answer := e.forward()
		if answer.Code == http.StatusServiceUnavailable {
			p.refused.Add(1)
		}
		if answer.Code == http.StatusOK || !pause(ctx, 100*time.Millisecond) {
			return answer
		}
	}
}
