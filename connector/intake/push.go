// Package intake brings a homeserver's events into outboxes: from its pushes, from scans that
// find what pushes missed, and from events that were held for keys or for further edits.
package intake

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/metrics"
	"github.com/matrix-connector/operator/connector/store"
)

// maxTransactionBytes is well above the hundred events of 64 KiB that a homeserver sends at most.
const maxTransactionBytes = 32 << 20

// Push serves the appservice API to the homeserver.
type Push struct {
	Store   *store.Store
	Metrics *metrics.Metrics
	Log     *slog.Logger
	HSToken string
	// Ready reports whether a roster is in force. Without one, events would be routed to nobody.
	Ready func() bool
	// Reached is called for each request that is the homeserver's.
	Reached func()
}

// Handler returns the appservice API.
func (p *Push) Handler() http.Handler {
	mux := http.NewServeMux()
	// Dendrite can be set to use the paths from before the API had a version.
	for _, prefix := range []string{"/_matrix/app/v1", ""} {
		mux.HandleFunc("PUT "+prefix+"/transactions/{id}", p.transaction)
	}
	mux.HandleFunc("POST /_matrix/app/v1/ping", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, matrixError{}) })
	for _, query := range []string{"users", "rooms"} {
		mux.HandleFunc("GET /_matrix/app/v1/"+query+"/", func(w http.ResponseWriter, _ *http.Request) {
			answer(w, http.StatusNotFound, matrixError{"M_NOT_FOUND", "nothing is made on demand"})
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusNotFound, matrixError{"M_UNRECOGNIZED", "this is not a route of the appservice API"})
	})
	return p.authenticate(mux)
}

func (p *Push) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if token == "" {
			token = r.URL.Query().Get("access_token")
		}
		switch {
		case token == "":
			answer(w, http.StatusUnauthorized, matrixError{"M_MISSING_TOKEN", "the hs_token is missing"})
		case subtle.ConstantTimeCompare([]byte(token), []byte(p.HSToken)) != 1:
			answer(w, http.StatusForbidden, matrixError{"M_FORBIDDEN", "the hs_token is not that of this connector's registration"})
		default:
			p.Reached()
			next.ServeHTTP(w, r)
		}
	})
}

// transaction answers 200 only after the commit. It ignores the transaction's id, which
// homeservers reuse: events are told apart by their own.
func (p *Push) transaction(w http.ResponseWriter, r *http.Request) {
	if !p.Ready() {
		answer(w, http.StatusServiceUnavailable, matrixError{"M_UNKNOWN", store.ErrNoRoster.Error()})
		return
	}
	events, malformed, err := decodeTransaction(http.MaxBytesReader(w, r.Body, maxTransactionBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		answer(w, http.StatusRequestEntityTooLarge, matrixError{"M_TOO_LARGE", "a transaction may have 32 MiB"})
		return
	}
	if err != nil {
		answer(w, http.StatusBadRequest, matrixError{"M_NOT_JSON", "the body is not a JSON object with a list of events"})
		return
	}
	if len(events) > 0 {
		if err := p.Store.Ingest(r.Context(), events); err != nil {
			p.Log.Error("a push was not stored, and the homeserver will repeat it", "error", err)
			answer(w, http.StatusServiceUnavailable, matrixError{"M_UNKNOWN", "the events were not stored"})
			return
		}
	}
	if malformed > 0 {
		p.Log.Warn("passed over malformed events", "count", malformed)
		p.Metrics.EventsMalformed.Add(float64(malformed))
	}
	p.Metrics.EventsReceived.Add(float64(len(events)))
	answer(w, http.StatusOK, matrixError{})
}

// decodeTransaction reads each event by itself, so that one bad event cannot have its
// transaction refused for ever.
func decodeTransaction(body io.Reader) (events []event.Incoming, malformed int, err error) {
	var transaction struct {
		Events []json.RawMessage `json:"events"`
	}
	if err := json.NewDecoder(body).Decode(&transaction); err != nil {
		return nil, 0, err
	}
	for _, raw := range transaction.Events {
		if in, err := matrix.Parse(raw, ""); err == nil {
			events = append(events, in)
		}
	}
	return events, len(transaction.Events) - len(events), nil
}

type matrixError struct {
	Code    string `json:"errcode,omitempty"`
	Message string `json:"error,omitempty"`
}

func answer(w http.ResponseWriter, status int, body matrixError) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// A homeserver that has hung up repeats its request.
	_ = json.NewEncoder(w).Encode(body)
}
