// Package sender delivers queued sends to the homeserver: each once, and in order within
// an agent's room.
package sender

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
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
	// settleTime lets a request whose answer was lost end at the homeserver, and show in the
	// room's history, before it is looked for.
	settleTime = 2 * time.Second
	// maxFences keeps a send that fails for days from filling its room with them.
	maxFences = 3
	// shutdownGrace lets a send in flight finish, which spares the next start the search.
	shutdownGrace = 5 * time.Second
)

// oldestSend stands for the id of a seat's oldest send, until that has been read.
const oldestSend = "oldest"

// lane is what this process knows of a seat beyond the store. Its zero value is the
// cautious one, and is what a restart leaves.
type lane struct {
	// certain is true while no queued send can have reached the room already.
	certain   bool
	notBefore time.Time
	// inFlight is the id of a send that the homeserver may still be working on.
	inFlight string
	// fences counts those that were sent on account of the send named fenced.
	fences int
	fenced string
}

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
		s.setLane(seat, lane{notBefore: time.Now().Add(settleTime), inFlight: oldestSend})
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
	if l.inFlight == oldestSend {
		l.inFlight = send.Mark.ID
	}
	if l.fenced != send.Mark.ID {
		l.fenced, l.fences = send.Mark.ID, 0
	}
	switch {
	case !l.certain || send.Unscanned:
		err = s.lookFor(ctx, send)
		l.certain = err == nil
		s.setLane(seat, l)
	case send.Forbidden != nil:
		err = s.fail(ctx, send, send.Forbidden)
	case l.inFlight == send.Mark.ID && send.Room != "" && l.fences < maxFences:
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
	// If the room refuses the fence, it has its say on the send too.
	if err := s.client.As(send.UserID).Fence(ctx, send.Room); err != nil && Refusal(err) == nil {
		l.certain, l.notBefore = false, time.Now().Add(matrix.RetryAfter(err))
		s.setLane(send.Seat, l)
		return err
	}
	s.setLane(send.Seat, lane{fences: l.fences + 1, fenced: l.fenced})
	return nil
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
		s.setLane(send.Seat, lane{certain: true, notBefore: time.Now().Add(max(answer.RetryAfter, time.Second))})
		return nil
	}
	l.certain, l.inFlight, l.notBefore = false, send.Mark.ID, time.Now().Add(max(settleTime, matrix.RetryAfter(err)))
	s.setLane(send.Seat, l)
	return err
}

func (s *Sender) deliver(ctx context.Context, send *store.Send) error {
	user := s.client.As(send.UserID)
	if send.Room == "" {
		return s.createRoom(ctx, user, send)
	}
	var out matrix.Outgoing
	if err := json.Unmarshal(send.Content, &out); err != nil {
		return err
	}
	eventID, err := user.Send(ctx, send.Room, out, send.Mark)
	if err != nil {
		return err
	}
	return s.store.Sent(ctx, send, eventID)
}

func (s *Sender) createRoom(ctx context.Context, user matrix.User, send *store.Send) error {
	var room matrix.NewRoom
	if err := json.Unmarshal(send.Content, &room); err != nil {
		return err
	}
	if room.Encrypted {
		if err := user.PrepareEncryption(ctx); err != nil {
			return err
		}
	}
	roomID, err := user.CreateRoom(ctx, room, send.Mark)
	if matrix.IsRefusal(err) {
		// A homeserver can refuse an invite after it has made the room.
		if err := s.lookFor(ctx, send); err != nil {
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
