//go:build faults

package faults_test

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/matrix-connector/operator/test/faults/checker"
)

// overlaps notes when a homeserver has two requests with one transaction id at once, as when a
// stalled send lands during its repeat. Dendrite knows an id only once it is done, and posts both.
type overlaps struct {
	mutex sync.Mutex
	// open has the sends that are in the homeserver, by their paths.
	open  map[string]*flight
	spans []checker.Span
}

type flight struct {
	began      time.Time
	requests   int
	overlapped bool
}

func (o *overlaps) watch(homeserver http.Handler) http.Handler {
	o.open = map[string]*flight{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (exchange{request: r}).isSend() {
			defer o.enter(r.URL.Path)()
		}
		homeserver.ServeHTTP(w, r)
	})
}

func (o *overlaps) enter(path string) (leave func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	f, overlapped := o.open[path]
	if !overlapped {
		// A room's clock has whole milliseconds.
		f = &flight{began: time.Now().Add(-time.Millisecond)}
		o.open[path] = f
	}
	f.requests, f.overlapped = f.requests+1, overlapped
	return func() {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		if f.requests--; f.requests > 0 {
			return
		}
		delete(o.open, path)
		if f.overlapped {
			o.spans = append(o.spans, checker.Span{From: f.began, To: time.Now()})
		}
	}
}

func (o *overlaps) seen() []checker.Span {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return slices.Clone(o.spans)
}
