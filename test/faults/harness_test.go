//go:build faults

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
	"github.com/matrix-connector/operator/test/faults/checker"
)

const (
	agentCount = 3
	// busyRooms are all but the shared one.
	busyRooms = agentCount + 1
)

// harness is a connector between two proxies, with its people and agents.
type harness struct {
	t        *testing.T
	site     *worldtest.Site
	api      *apiRoute
	requests requestProxy
	pushes   pushProxy
	rooms    []*room
	// private is listed by every agent, but only the first is invited.
	private *room
	agents  []*answerer
	kills   int
	// restarts are the homeserver's.
	restarts []checker.Span
}

// newHarness gives each agent a room of its own and one that all share. The first also has the private room.
func newHarness(t *testing.T) *harness {
	h := &harness{t: t, api: newAPIRoute(t, worldtest.World(t))}
	h.site = worldtest.NewSite(t, worldtest.Options{
		ToHomeserver: h.requests.serve, ToConnector: h.pushes.serve,
		Env: map[string]string{"KUBECONFIG": h.api.kubeconfig, "MATRIX_CONNECTOR_SCAN_INTERVAL": "5s"},
	})
	for range agentCount + 1 {
		person := h.site.NewPerson(t, "alice")
		h.rooms = append(h.rooms, &room{person: person, id: person.CreatePublicRoom(t)})
	}
	h.rooms[agentCount].shared = true
	owner := h.site.NewPerson(t, "bob")
	h.private = &room{person: owner, id: owner.CreateRoom(t)}
	for i := range agentCount {
		a := &answerer{rooms: []*room{h.rooms[i], h.rooms[agentCount]}, foreign: []*room{h.rooms[(i+1)%agentCount]}}
		a.Agent = h.site.NewAgent(t, "helper", v1alpha1.AgentSpec{
			Rooms:   grants(append(a.rooms, h.private)),
			Senders: []v1alpha1.Principal{"@*:example.org"},
			Limits:  v1alpha1.Limits{SendsPerMinute: 1_000_000, Burst: 10_000, AgentTurns: new(int32(0))},
			Token:   v1alpha1.Token{Overlap: &metav1.Duration{}},
		})
		a.client.Store(a.Client)
		a.record = checker.Agent{UserID: a.UserID, Rooms: map[string][]checker.Lapse{}, Revoked: map[string]time.Time{}}
		for _, room := range a.rooms {
			a.WaitJoined(t, room.id)
			a.record.Rooms[room.id] = nil
		}
		if i == 0 {
			owner.Invite(t, h.private.id, a.UserID)
			a.WaitJoined(t, h.private.id)
			a.record.Rooms[h.private.id] = nil
		} else {
			a.foreign = append(a.foreign, h.private)
		}
		h.agents = append(h.agents, a)
	}
	h.rooms = append(h.rooms, h.private)
	return h
}

func grants(rooms []*room) []v1alpha1.RoomGrant {
	var ids []string
	for _, room := range rooms {
		ids = append(ids, room.id)
	}
	return worldtest.Rooms(ids...)
}

// play has the people write a round's messages, while its fault and its kill happen.
func (h *harness) play(ctx context.Context, r *round) error {
	for _, room := range h.rooms {
		room.quota.Add(int64(r.messagesPerRoom / room.restraint()))
	}
	for _, later := range r.backupsFor {
		var err error
		later.backupAt = time.Now().Truncate(time.Millisecond)
		if later.backup, err = h.site.Command(h.t, "backup").Output(); err != nil {
			return fmt.Errorf("backup: %w", err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.inject(h, ctx, r) })
	if !r.kills {
		group.Go(func() error { return errors.Join(h.awaitSends(ctx, r.killAfter), h.kill(ctx, r)) })
	}
	for _, room := range h.rooms {
		group.Go(func() error { return await(ctx, "a person's messages", &room.said, room.quota.Load()) })
	}
	// The agents keep step, so that the faults meet replies from the first round to the last.
	group.Go(func() error { return h.awaitSends(ctx, r.messagesPerRoom*busyRooms) })
	return group.Wait()
}

// kill sends SIGKILL, and returns once the connector is ready again.
func (h *harness) kill(ctx context.Context, r *round) error {
	pause(ctx, r.killDelay)
	h.site.Kill()
	h.kills++
	if r.killAgainAfter > 0 {
		starts := h.site.Pod.Starts()
		starting, cancel := context.WithTimeout(ctx, r.killAgainAfter)
		defer cancel()
		_ = h.site.Pod.Start(starting) // It is not meant to get ready.
		err := wait.Poll(ctx, func() error {
			if h.site.Pod.Starts() == starts {
				return errors.New("the connector was not started")
			}
			return nil
		})
		if err != nil {
			return err
		}
		h.site.Kill()
		h.kills++
	}
	return h.site.Pod.Start(ctx)
}

// awaitSends returns once the homeserver has taken so many more replies.
func (h *harness) awaitSends(ctx context.Context, more int) error {
	return await(ctx, "replies", &h.requests.sends, h.requests.sends.Load()+int64(more))
}

// await looks often, so that what follows it happens in the thick of the traffic.
func await(ctx context.Context, what string, count *atomic.Int64, goal int64) error {
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	for count.Load() < goal {
		if !pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("waiting for %d more %s: %w", goal-count.Load(), what, ctx.Err())
		}
	}
	return nil
}

// idle returns an error while a reply is still on its way.
func (h *harness) idle() error {
	waiting := h.site.Metric(h.t, "pending_events") + h.site.Metric(h.t, "queued_sends")
	for _, a := range h.agents {
		waiting += float64(a.repeating.Load())
	}
	if waiting > 0 {
		return fmt.Errorf("%v events and replies are still waiting", waiting)
	}
	return nil
}

func (h *harness) check() checker.Verdict {
	// The logs come first, so that the histories have all that is in them.
	records := make([]checker.Agent, len(h.agents))
	for i, a := range h.agents {
		a.edit(func(record *checker.Agent) { records[i] = *record })
	}
	var messages []checker.Message
	for _, room := range h.rooms {
		messages = append(messages, room.history(h.t)...)
	}
	return checker.Check(messages, records, append(h.requests.overlaps.seen(), h.restarts...))
}
