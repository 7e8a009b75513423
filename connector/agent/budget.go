package agent

import (
	"math"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/matrix-connector/operator/connector/policy"
)

// What one agent may hold or cause at a time, so that it cannot slow the others.
const (
	maxWaitingCalls = 64
	maxStreams      = 16
	maxTransfers    = 2
	// Lookups are the calls that go straight to the homeserver: history, files and typing.
	lookupsPerSecond = 5
	lookupBurst      = 30
)

type budget struct {
	waiting, streams, transfers atomic.Int32
	lookups                     *rate.Limiter
}

func (s *Service) budget(agentID string) *budget {
	stored, ok := s.budgets.Load(agentID)
	if !ok {
		stored, _ = s.budgets.LoadOrStore(agentID, &budget{lookups: rate.NewLimiter(lookupsPerSecond, lookupBurst)})
	}
	b, _ := stored.(*budget)
	return b
}

// Forget drops the budget of an agent that was erased.
func (s *Service) Forget(agentID string) { s.budgets.Delete(agentID) }

// occupy takes one of a number of places, until release is called.
func occupy(count *atomic.Int32, places int32, what string) (release func(), err error) {
	release = func() { count.Add(-1) }
	if count.Add(1) <= places {
		return release, nil
	}
	release()
	refusal := policy.Refuse(policy.RateLimited, "You have %d %s, which is the limit. Let one end first.", places, what)
	refusal.RetryAfterSeconds = 1
	return nil, refusal
}

func (b *budget) lookUp() error {
	if b.lookups.Allow() {
		return nil
	}
	refusal := policy.Refuse(policy.RateLimited, "You may ask the homeserver %d times a second. Wait retry_after_seconds, then repeat the call.", lookupsPerSecond)
	refusal.RetryAfterSeconds = int(math.Ceil(1.0 / lookupsPerSecond))
	return refusal
}
