//go:build faults

package faults_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

const (
	// maxResident is the most memory that the connector may have held by the end.
	maxResident = 256 << 20
	// maxMapped is the kernel's cap. It also counts threads' stacks and memory that was given back.
	maxMapped = 2 * maxResident
)

// cappedSite is a site whose connector has a memory cap, and whose homeserver can be kept from answering a user.
type cappedSite struct {
	*worldtest.Site
	// unanswered maps a user's id to the requests of theirs that hang.
	unanswered sync.Map
}

type hanging struct {
	pathPart string
	ctx      context.Context
}

// hang keeps a user's requests with this in their path unanswered until the test ends.
func (s *cappedSite) hang(t *testing.T, userID, pathPart string) {
	s.unanswered.Store(userID, &hanging{pathPart, t.Context()})
}

func (s *cappedSite) toHomeserver(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stored, _ := s.unanswered.Load(r.URL.Query().Get("user_id"))
		if h, ok := stored.(*hanging); ok && strings.Contains(r.URL.Path, h.pathPart) {
			<-h.ctx.Done()
			hangUp()
		}
		next.ServeHTTP(w, r)
	})
}

// The cases take turns on one process, which has to outlive them all.
func TestPastEachLimitComesARefusal(t *testing.T) {
	site := &cappedSite{}
	site.Site = worldtest.NewSite(t, worldtest.Options{ToHomeserver: site.toHomeserver})
	pid, err := connectorPID(site.Site)
	must(t, err)
	must(t, capMemory(pid, maxMapped))

	for _, c := range []struct {
		name string
		run  func(*testing.T, *cappedSite)
	}{
		{"Requests", requests},
		{"Pushes", pushes},
		{"Arguments", arguments},
		{"Manifests", manifests},
		{"OpenRequests", openRequests},
		{"WaitingCalls", waitingCalls},
		{"Streams", streams},
		{"Downloads", downloads},
		{"Lookups", lookups},
		{"SendRate", sendRate},
		{"Confirmations", confirmations},
		{"Backlog", backlog},
		{"QueuedSends", queuedSends},
		{"QueuedFiles", queuedFiles},
		{"SlowReaderAndFloodLeaveOthersGoing", slowReaderAndFlood},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.run(t, site)
			peak, err := peakMemory(pid)
			if err != nil || peak > maxResident {
				t.Errorf("the connector has ended or outgrown %d MiB: %d MiB, %v", maxResident>>20, peak>>20, err)
			}
			t.Logf("peak memory so far: %d MiB", peak>>20)
		})
	}
}
