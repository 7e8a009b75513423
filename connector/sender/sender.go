// Package sender delivers queued sends to the homeserver: each once, and in order within
// an agent's room.
package sender

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/matrix-connector/operator/connector/intake"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/metrics"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/store"
	"github.com/matrix-connector/operator/connector/work"
)

const (
	workers = 32
	// shutdownGrace lets a send in flight finish, which spares the next start the search.
	shutdownGrace = 5 * time.Second
)

// Sender is the only one that writes to rooms.
type Sender struct {
	store   *store.Store
	client  *matrix.Client
	scanner *intake.Scanner
	metrics *metrics.Metrics
	queue   *work.Queue[store.Seat]

	mutex sync.Mutex
	lanes map[store.Seat]lane
}

// New returns a sender that is woken by the store.
func New(s *store.Store, client *matrix.Client, scanner *intake.Scanner, m *metrics.Metrics, log *slog.Logger) *Sender {
	sender := &Sender{
		store: s, client: client, scanner: scanner, metrics: m,
		queue: work.NewQueue[store.Seat]("send", log), lanes: map[store.Seat]lane{},
	}
	s.Subscribe(store.SendsQueued, sender.queue.Add)
	return sender
}

// Run sends until the context ends.
func (s *Sender) Run(ctx context.Context) error {
	seats, err := s.store.QueuedSeats(ctx)
	if err != nil {
		return err
	}
	for _, seat := range seats {
		l := s.lane(seat)
		l.notBefore, l.fence = time.Now().Add(settleTime), rand.Text()
		s.setLane(seat, l)
		s.queue.Add(seat)
	}
	s.queue.Run(ctx, workers, s.sendNext)
	return nil
}

// Retry cuts every wait for an unreachable homeserver short.
func (s *Sender) Retry(ctx context.Context) error {
	seats, err := s.store.QueuedSeats(ctx)
	for _, seat := range seats {
		s.queue.Add(seat)
	}
	return err
}

// Forget drops the lanes of an agent that was erased.
func (s *Sender) Forget(agentID string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.lanes, func(seat store.Seat, _ lane) bool { return seat.Agent == agentID })
}

func (s *Sender) lane(seat store.Seat) lane {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lanes[seat]
}

func (s *Sender) setLane(seat store.Seat, l lane) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.lanes[seat] = l
}

// sendNext takes one step for a seat and queues it again, so that seats take turns.
func (s *Sender) sendNext(ctx context.Context, seat store.Seat) (time.Duration, error) {
	l := s.lane(seat)
	if wait := time.Until(l.notBefore); wait > 0 {
		return wait, nil
	}
	send, err := s.store.NextSend(ctx, seat)
	if errors.Is(err, store.ErrUnknownAgent) {
		return 0, nil
	}
	if err != nil || send == nil {
		return 0, err
	}
	l.turnTo(send.Mark.ID)
	if send.Unfenced && l.fence == "" {
		l.fence = rand.Text()
	}
	switch {
	case !l.certain || send.Unscanned:
		err = s.lookFor(ctx, send)
		l.certain = err == nil
		s.setLane(seat, l)
	case send.Forbidden != nil:
		err = s.fail(ctx, send, send.Forbidden)
	case l.fence != "" && send.Room != "":
		err = s.fence(ctx, send, l)
	default:
		err = s.attempt(ctx, send, l)
	}
	if err == nil {
		s.queue.Add(seat)
	}
	return 0, err
}

// lookFor shows the store what the homeserver already has, so that it closes any send whose
// mark is there. Transaction ids are not enough: homeservers forget them.
func (s *Sender) lookFor(ctx context.Context, send *store.Send) error {
	if send.Room != "" {
		return s.scanner.FindSends(ctx, send.Seat)
	}
	situation, err := s.store.Situation(ctx, send.Agent)
	if err != nil {
		return err
	}
	user := s.client.As(send.UserID)
	joined, err := user.JoinedRooms(ctx)
	if err != nil {
		return err
	}
	for _, room := range joined {
		// A push can make the new room known before it is known to be the agent's own.
		if slices.ContainsFunc(situation.Rooms, func(known store.Room) bool { return known.Room == room && known.Origin != policy.Origin{} }) {
			continue
		}
		mark, err := user.CreationMark(ctx, room)
		if err == nil && mark != nil {
			err = s.store.AdoptRoom(ctx, send.Agent, room, policy.Origin{Created: true}, mark)
		}
		if err != nil && !matrix.IsRefusal(err) {
			return err
		}
	}
	return nil
}

// fence has a send that was not found looked for again, once it can no longer be on its way. A busy
// Dendrite may take longer than any wait, and knows a transaction id only when it is done with it.
func (s *Sender) fence(ctx context.Context, send *store.Send, l lane) error {
	err := s.client.As(send.UserID).Fence(ctx, send.Room, l.fence)
	l.certain = false
	switch {
	case err == nil:
		l.fence = ""
	case matrix.IsRefusal(err):
		// Time is all that is left to go by.
		l.fence, l.notBefore, err = "", time.Now().Add(longestWait), nil
	default:
		l.notBefore = time.Now().Add(matrix.RetryAfter(err))
	}
	s.setLane(send.Seat, l)
	if err != nil || !send.Unfenced {
		return err
	}
	return s.store.NoteFenced(ctx, send.Seat)
}

func (s *Sender) attempt(ctx context.Context, send *store.Send, l lane) error {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()

	err := s.deliver(lingering, send)
	if err == nil {
		s.metrics.Sends.WithLabelValues("sent").Inc()
		return nil
	}
	if refusal := Refusal(err); refusal != nil {
		return s.fail(lingering, send, refusal)
	}
	s.metrics.Sends.WithLabelValues("retried").Inc()
	if answer, ok := errors.AsType[*matrix.Error](err); ok && answer.Status == http.StatusTooManyRequests && send.Room != "" {
		l.notBefore = time.Now().Add(max(answer.RetryAfter, time.Second))
		s.setLane(send.Seat, l)
		return nil
	}
	l.failed(err)
	s.setLane(send.Seat, l)
	return err
}

func (s *Sender) deliver(ctx context.Context, send *store.Send) error {
	user := s.client.As(send.UserID)
	if send.Room == "" {
		return s.createRoom(ctx, user, send)
	}
	eventID, err := post(ctx, user, send)
	if err != nil {
		return err
	}
	return s.store.Sent(ctx, send, eventID)
}

func post(ctx context.Context, user matrix.User, send *store.Send) (eventID string, err error) {
	if copies := send.Withdraws; copies != nil {
		return user.Withdraw(ctx, send.Room, copies.Second, copies.First, send.Mark)
	}
	var out matrix.Outgoing
	if err := json.Unmarshal(send.Content, &out); err != nil {
		return "", err
	}
	return user.Send(ctx, send.Room, out, send.Mark)
}

func (s *Sender) createRoom(ctx context.Context, user matrix.User, send *store.Send) error {
	var room matrix.NewRoom
	if err := json.Unmarshal(send.Content, &room); err != nil {
		return err
	}
	roomID, err := user.CreateRoom(ctx, room, send.Mark)
	if matrix.IsRefusal(err) {
		// A homeserver can refuse an invite after it has made the room.
		if err := s.lookFor(ctx, send); err != nil {
			return err
		}
		if outcome, err := s.store.Outcome(ctx, send.Mark.ID); err != nil || outcome.RoomID != "" {
			return err
		}
	}
	if err != nil {
		return err
	}
	return s.store.AdoptRoom(ctx, send.Agent, roomID, policy.Origin{Created: true}, &send.Mark)
}

func (s *Sender) fail(ctx context.Context, send *store.Send, cause *policy.Refusal) error {
	s.metrics.Sends.WithLabelValues("failed").Inc()
	return s.store.Fail(ctx, send, cause)
}
