//go:build faults

package faults_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
	"github.com/matrix-connector/operator/test/faults/checker"
)

// fault is one way for things to break. It returns only once it has had its effect.
type fault struct {
	name   string
	inject func(*harness, context.Context, *round) error
	// weight is how often it is drawn for a long run.
	weight int
	// kills is true if it calls for the round's kill itself. Otherwise that comes at a random moment.
	kills bool
	// restores is true if it needs a backup from a few rounds before.
	restores bool
}

var faults = []fault{
	{name: "send taken, answer lost", inject: (*harness).loseAnswers, weight: 3},
	{name: "the same, transaction id forgotten", inject: (*harness).forgetSends, weight: 4},
	{name: "429", inject: (*harness).throttle, weight: 3},
	{name: "5xx, before or after the work", inject: (*harness).failRequests, weight: 3},
	{name: "requests stalled", inject: (*harness).stall, weight: 3},
	{name: "pushes repeated", inject: (*harness).repeatPushes, weight: 3},
	{name: "pushes reordered", inject: (*harness).reorderPushes, weight: 3},
	{name: "pushes dropped", inject: (*harness).dropPushes, weight: 3},
	{name: "homeserver restarted", inject: (*harness).restartHomeserver, weight: 1},
	{name: "API server and operator away", inject: (*harness).loseControlPlane, weight: 1, kills: true},
	{name: "disk full", inject: (*harness).fillDisk, weight: 2, kills: true},
	{name: "room revoked and given back", inject: (*harness).revokeRoom, weight: 4},
	{name: "token revoked", inject: (*harness).revokeToken, weight: 2},
	{name: "older backup restored", inject: (*harness).restore, weight: 2, kills: true, restores: true},
}

// victims is how many requests or pushes a proxy's fault takes.
const victims = 6

func anyExchange(exchange) bool { return true }

func (h *harness) loseAnswers(ctx context.Context, _ *round) error {
	return h.requests.set(ctx, victims, exchange.isSend, func(_ http.ResponseWriter, e exchange) {
		e.forward()
		hangUp()
	})
}

// forgetSends also drops the pushes, or a send's echo would close it before it could be repeated.
func (h *harness) forgetSends(ctx context.Context, _ *round) error {
	h.pushes.deaf.Store(true)
	defer h.pushes.deaf.Store(false)
	return h.requests.set(ctx, victims, exchange.isSend, func(_ http.ResponseWriter, e exchange) {
		h.requests.forget(e)
		hangUp()
	})
}

func (h *harness) throttle(ctx context.Context, _ *round) error {
	return h.spoil(ctx, func(w http.ResponseWriter, _ exchange) {
		answerWith(w, http.StatusTooManyRequests, `{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 500}`)
	})
}

func (h *harness) failRequests(ctx context.Context, _ *round) error {
	return h.spoil(ctx, func(w http.ResponseWriter, e exchange) {
		if h.requests.sprung.Load()%2 == 0 {
			answerWith(w, http.StatusServiceUnavailable, `{"errcode": "M_UNKNOWN"}`)
			return
		}
		e.forward()
		answerWith(w, http.StatusGatewayTimeout, "")
	})
}

// stall outlasts the wait before a send is looked for, so after a kill a send can land behind its repeat.
func (h *harness) stall(ctx context.Context, _ *round) error {
	return h.requests.set(ctx, victims/2, exchange.isSend, func(w http.ResponseWriter, e exchange) {
		pause(ctx, 4*time.Second)
		relay(w, e.forward())
	})
}

// spoil mishandles some sends, and then some requests of any kind.
func (h *harness) spoil(ctx context.Context, m mischief) error {
	if err := h.requests.set(ctx, victims, exchange.isSend, m); err != nil {
		return err
	}
	return h.requests.set(ctx, victims, anyExchange, m)
}

func (h *harness) repeatPushes(ctx context.Context, _ *round) error {
	return h.replayPushes(ctx, func(e exchange) { h.pushes.insist(ctx, e) })
}

func (h *harness) reorderPushes(ctx context.Context, _ *round) error {
	return h.replayPushes(ctx, func(exchange) {})
}

// replayPushes gives some pushes to first, and afterwards to the connector, the newest first.
func (h *harness) replayPushes(ctx context.Context, first func(exchange)) error {
	var mutex sync.Mutex
	var kept []exchange
	err := h.pushes.set(ctx, victims, anyExchange, func(w http.ResponseWriter, e exchange) {
		first(e)
		mutex.Lock()
		defer mutex.Unlock()
		kept = append(kept, e)
		answerWith(w, http.StatusOK, "{}")
	})
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(kept) {
		h.pushes.insist(ctx, e)
	}
	return nil
}

func (h *harness) dropPushes(ctx context.Context, _ *round) error {
	return h.pushes.set(ctx, 3*victims, anyExchange, func(w http.ResponseWriter, _ exchange) { answerWith(w, http.StatusOK, "{}") })
}

func (h *harness) restartHomeserver(ctx context.Context, _ *round) error {
	if err := h.awaitSends(ctx, 1); err != nil {
		return err
	}
	// A send that the shutdown interrupts was stamped a little earlier.
	from := time.Now().Add(-2 * time.Second)
	err := h.site.Homeserver.Restart(ctx)
	h.restarts = append(h.restarts, checker.Span{From: from, To: time.Now()})
	return err
}

// loseControlPlane has the connector go on, and then start anew, with neither the API nor the operator.
func (h *harness) loseControlPlane(ctx context.Context, r *round) error {
	if err := h.site.World.StopOperator(); err != nil {
		return err
	}
	err := h.api.without(ctx, func(ctx context.Context) error {
		return errors.Join(h.awaitSends(ctx, 1), h.kill(ctx, r), h.awaitSends(ctx, 1))
	})
	return errors.Join(err, h.site.World.StartOperator(ctx))
}

// fillDisk makes every write to a file fail. The connector has to recover without a restart.
func (h *harness) fillDisk(ctx context.Context, r *round) error {
	pid, err := connectorPID(h.site)
	if err := errors.Join(err, h.awaitSends(ctx, 1)); err != nil {
		return err
	}
	lift, err := failWrites(pid)
	if err != nil {
		return err
	}
	err = await(ctx, "pushes to be refused", &h.pushes.refused, h.pushes.refused.Load()+victims)
	return errors.Join(err, lift(), h.awaitSends(ctx, 2*len(h.rooms)), h.kill(ctx, r))
}

// revokeRoom takes a room away while its pushes are lost and sends are of unknown outcome, so that
// the connector is behind on both what was said and what it has sent.
func (h *harness) revokeRoom(ctx context.Context, r *round) error {
	a := h.agents[r.pick%len(h.agents)]
	room := a.rooms[r.pick/len(h.agents)%len(a.rooms)]
	h.pushes.deaf.Store(true)
	defer h.pushes.deaf.Store(false)
	err := h.requests.set(ctx, 1, func(e exchange) bool { return e.isSendOf(a.UserID, room.id) }, func(_ http.ResponseWriter, e exchange) {
		h.requests.forget(e)
		hangUp()
	})
	if err != nil {
		return err
	}
	// A room's clock has whole milliseconds.
	lapse := checker.Lapse{Asked: time.Now().Truncate(time.Millisecond)}
	if err := h.grant(ctx, a, slices.DeleteFunc(slices.Clone(a.rooms), room.is)); err != nil {
		return err
	}
	lapse.From = time.Now()
	h.pushes.deaf.Store(false)
	err = await(ctx, "messages in the revoked room", &room.said, room.said.Load()+2)
	a.trespass(ctx, room.id)
	lapse.To = time.Now().Truncate(time.Millisecond)
	err = errors.Join(err, room.settle(ctx), h.grant(ctx, a, a.rooms))
	lapse.Back = time.Now()
	a.edit(func(record *checker.Agent) { record.Rooms[room.id] = append(record.Rooms[room.id], lapse) })
	return err
}

// grant returns once the Agent is Ready with exactly these rooms.
func (h *harness) grant(ctx context.Context, a *answerer, rooms []*room) error {
	before := a.Resource.DeepCopy()
	a.Resource.Spec.Rooms = grants(append(slices.Clone(rooms), h.private))
	if err := h.site.World.Client.Patch(ctx, a.Resource, client.MergeFrom(before)); err != nil {
		return err
	}
	return h.site.World.WaitReady(ctx, a.Resource)
}

// revokeToken rotates with no overlap. The agent goes on with the old token until that is refused.
func (h *harness) revokeToken(ctx context.Context, r *round) error {
	a := h.agents[r.pick%len(h.agents)]
	old, before := a.client.Load(), a.Resource.DeepCopy()
	a.Resource.Annotations = map[string]string{v1alpha1.RotateAnnotation: time.Now().String()}
	if err := h.site.World.Client.Patch(ctx, a.Resource, client.MergeFrom(before)); err != nil {
		return err
	}
	return wait.Poll(ctx, func() error {
		token, err := h.site.World.AgentToken(ctx, a.Resource)
		if err != nil || token == old.Token {
			return errors.Join(errors.New("there is no new token"), err)
		}
		if status, err := statusFor(ctx, old); status != http.StatusUnauthorized {
			return errors.Join(fmt.Errorf("the old token gets %d", status), err)
		}
		a.edit(func(record *checker.Agent) { record.Revoked[old.Token] = time.Now() })
		a.client.Store(&worldtest.Client{URL: old.URL, Token: token})
		return nil
	})
}

func statusFor(ctx context.Context, c *worldtest.Client) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, nil)
	if err != nil {
		return 0, err
	}
	response, err := worldtest.Bearer(c.Token).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func (h *harness) restore(ctx context.Context, r *round) error {
	if err := h.awaitSends(ctx, r.killAfter); err != nil {
		return err
	}
	command := h.site.Command(h.t, "restore")
	command.Stdin = bytes.NewReader(r.backup)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for _, a := range h.agents {
		a.edit(func(record *checker.Agent) {
			for _, lapses := range record.Rooms {
				for i := range lapses {
					lapses[i].Forgotten = lapses[i].Forgotten || lapses[i].Asked.After(r.backupAt)
				}
			}
		})
	}
	return h.kill(ctx, r)
}
