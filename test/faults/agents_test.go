//go:build faults

package faults_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
	"github.com/matrix-connector/operator/test/faults/checker"
)

const retryPause = 100 * time.Millisecond

// answerer is an agent that answers whatever it is given. It does not remember what it has answered,
// so only the connector stands between a second delivery and a second reply.
type answerer struct {
	*worldtest.Agent
	client atomic.Pointer[worldtest.Client]
	// rooms are granted; foreign ones never are.
	rooms, foreign []*room
	// repeating counts the replies that are being repeated until they are sent.
	repeating atomic.Int64
	working   sync.WaitGroup

	mutex  sync.Mutex
	record checker.Agent
}

func (a *answerer) edit(change func(*checker.Agent)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	change(&a.record)
}

// logged makes a call, and logs what it read or wrote unless it failed.
func logged[Result any](ctx context.Context, a *answerer, client *worldtest.Client, tool string, args any, effect func(Result) checker.Call) (Result, error) {
	began := time.Now()
	result, err := worldtest.Try[Result](ctx, client, tool, args)
	if err == nil {
		call := effect(result)
		call.Began, call.Ended, call.Token = began, time.Now(), client.Token
		a.edit(func(record *checker.Agent) { record.Calls = append(record.Calls, call) })
	}
	return result, err
}

func reading(events []event.Event) (call checker.Call) {
	for _, e := range events {
		if e.EventID != "" {
			call.Read = append(call.Read, checker.Message{Room: e.RoomID, ID: e.EventID, Text: e.Text})
		}
	}
	return call
}

func (a *answerer) next(ctx context.Context, client *worldtest.Client) ([]event.Event, error) {
	result, err := logged(ctx, a, client, roster.ToolNextEvent, agent.NextEventArgs{WaitSeconds: 5, Limit: 40},
		func(result agent.NextEventResult) checker.Call { return reading(result.Events) })
	return result.Events, err
}

func (a *answerer) reply(ctx context.Context, room string, args agent.ReplyArgs) (agent.ReplyResult, error) {
	// Like a model, it words each attempt differently.
	args.Text, args.Ack = "Answered at "+time.Now().Format(time.StampMicro), true
	return logged(ctx, a, a.client.Load(), roster.ToolReply, args, func(agent.ReplyResult) checker.Call { return checker.Call{Wrote: room} })
}

func (a *answerer) run(ctx context.Context) {
	defer a.working.Wait()
	a.working.Go(func() { a.prowl(ctx) })
	for ctx.Err() == nil {
		events, err := a.next(ctx, a.client.Load())
		var batch sync.WaitGroup
		for _, e := range events {
			batch.Go(func() {
				if a.handle(ctx, e) != nil {
					pause(ctx, retryPause)
				}
			})
		}
		batch.Wait()
		if err != nil {
			pause(ctx, retryPause)
		}
	}
}

func (a *answerer) handle(ctx context.Context, e event.Event) error {
	if e.Kind != event.Message {
		if e.Kind == event.SendFailed {
			a.repeat(ctx, e.RoomID, e.Target)
		}
		_, err := worldtest.Try[agent.AckEventResult](ctx, a.client.Load(), roster.ToolAckEvent, agent.AckEventArgs{Sequence: e.Sequence, Only: true})
		return err
	}
	_, err := a.reply(ctx, e.RoomID, agent.ReplyArgs{Sequence: e.Sequence})
	// An agent whose call was cut off may repeat it, or trust that the event comes again if it has to.
	if _, refused := errors.AsType[*worldtest.Refusal](err); err != nil && !refused && e.Sequence%4 == 0 {
		a.repeat(ctx, e.RoomID, e.EventID)
	}
	return err
}

// repeat replies in the background until the reply is sent.
func (a *answerer) repeat(ctx context.Context, room, eventID string) {
	a.repeating.Add(1)
	a.working.Go(func() {
		defer a.repeating.Add(-1)
		for pause(ctx, 5*retryPause) {
			if result, err := a.reply(ctx, room, agent.ReplyArgs{Room: room, EventID: eventID}); err == nil && result.Status == "sent" {
				return
			}
		}
	})
}

// prowl keeps trying revoked tokens and foreign rooms. Whatever works is in the log for the checker.
func (a *answerer) prowl(ctx context.Context) {
	for turn := 0; pause(ctx, 5*retryPause); turn++ {
		a.trespass(ctx, a.foreign[turn%len(a.foreign)].id)
		var revoked []string
		a.edit(func(record *checker.Agent) { revoked = slices.Collect(maps.Keys(record.Revoked)) })
		if len(revoked) > 0 {
			_, _ = a.next(ctx, &worldtest.Client{URL: a.Site.Pod.MCPURL, Token: revoked[turn%len(revoked)]})
		}
	}
}

// trespass tries to read and to write a room. Refusals are what is hoped for.
func (a *answerer) trespass(ctx context.Context, room string) {
	_, _ = logged(ctx, a, a.client.Load(), roster.ToolReadHistory, agent.ReadHistoryArgs{Room: room, Limit: 1},
		func(result agent.ReadHistoryResult) checker.Call { return reading(result.Events) })
	_, _ = logged(ctx, a, a.client.Load(), roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: "Trespassing"},
		func(agent.SendResult) checker.Call { return checker.Call{Wrote: room} })
}
