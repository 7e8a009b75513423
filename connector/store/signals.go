package store

import "sync"

// Seat is one agent in one room.
type Seat struct {
	Agent string
	// Room is empty for the rooms that the agent is yet to create.
	Room string
}

// Topic is a kind of work that a commit can leave behind.
type Topic int

// The topics. Those about a whole agent leave the seat's room empty.
const (
	// RoomsToSettle says that an agent's rooms may differ from its grants.
	RoomsToSettle Topic = iota
	// SeatToScan says that a room may hold events that a push did not deliver.
	SeatToScan
	// EventsHeld says that an agent has events to decrypt or to release.
	EventsHeld
	// SendsQueued says that a seat has sends to deliver.
	SendsQueued
	// StandingChanged says that the report is out of date.
	StandingChanged
	// AgentErased says that what is kept in memory about an agent can go.
	AgentErased
	topicCount
)

// signals are hints, never the only record of anything: each worker finds its work in
// the store when it starts.
type signals struct {
	mutex       sync.Mutex
	subscribers [topicCount]func(Seat)
	watchers    map[watch]chan struct{}
}

type watch struct {
	agent string
	sends bool
}

// Subscribe names the function that is called after each commit that leaves work of a
// topic. It must not block.
func (s *Store) Subscribe(topic Topic, notify func(Seat)) {
	s.signals.mutex.Lock()
	defer s.signals.mutex.Unlock()
	s.signals.subscribers[topic] = notify
}

// WatchOutbox returns a channel that is closed when the agent's outbox or rules next change.
// Take it before reading, so that no change falls between the two.
func (s *Store) WatchOutbox(agentID string) <-chan struct{} {
	return s.signals.watch(watch{agent: agentID})
}

// WatchSends returns a channel that is closed when one of the agent's sends next ends.
func (s *Store) WatchSends(agentID string) <-chan struct{} {
	return s.signals.watch(watch{agent: agentID, sends: true})
}

func (s *signals) watch(w watch) <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.watchers == nil {
		s.watchers = map[watch]chan struct{}{}
	}
	if s.watchers[w] == nil {
		s.watchers[w] = make(chan struct{})
	}
	return s.watchers[w]
}

func (s *signals) fire(w watch) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if changed := s.watchers[w]; changed != nil {
		close(changed)
		delete(s.watchers, w)
	}
}

func (s *signals) publish(topic Topic, seat Seat) {
	s.mutex.Lock()
	notify := s.subscribers[topic]
	s.mutex.Unlock()
	if notify != nil {
		notify(seat)
	}
}

func (t *tx) signal(topic Topic, agentID, room string) {
	t.afterCommit = append(t.afterCommit, func() { t.store.signals.publish(topic, Seat{agentID, room}) })
}

func (t *tx) wakeReaders(agentID string) {
	t.afterCommit = append(t.afterCommit, func() { t.store.signals.fire(watch{agent: agentID}) })
}

func (t *tx) wakeSenders(agentID string) {
	t.afterCommit = append(t.afterCommit, func() { t.store.signals.fire(watch{agent: agentID, sends: true}) })
}
