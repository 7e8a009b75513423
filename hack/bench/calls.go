package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world"
)

const (
	busyAgents = 64
	callRounds = 11
	// warmRounds are not counted. Node.js compiles as it goes.
	warmRounds = 3
)

// callRows compare the two kinds of read. The store keeps a note of an event's first fetch; a
// repeated one only reads.
type callRows struct {
	agents, callsEach                    int
	firstGo, againGo, firstTS, againTS   *row
	firstRaw, ackVsFirst, ackVsRepeating *row
}

func newCallRows(suffix, who string, agents, callsEach int) *callRows {
	const first, again = "CPU of a first fetch, ", "CPU of a repeated fetch, "
	const typed, typeScript, acks = "go-sdk echo", "TypeScript echo", "Durable acknowledgements, "
	return &callRows{
		agents: agents, callsEach: callsEach,
		firstGo:        &row{name: "cpu-first-go" + suffix, work: first + who, against: typed, unit: "µs", target: atMost(1.1)},
		againGo:        &row{name: "cpu-again-go" + suffix, work: again + who, against: typed, unit: "µs", target: atMost(1.1)},
		firstTS:        &row{name: "cpu-first-ts" + suffix, work: first + who, against: typeScript, unit: "µs", target: atMost(0.4)},
		againTS:        &row{name: "cpu-again-ts" + suffix, work: again + who, against: typeScript, unit: "µs", target: atMost(0.4)},
		firstRaw:       &row{name: "cpu-first-raw" + suffix, work: first + who, against: "go-sdk raw handler", unit: "µs"},
		ackVsFirst:     &row{name: "ack-first" + suffix, work: acks + who, against: "first fetches", unit: "/s", target: atLeast(0.7)},
		ackVsRepeating: &row{name: "ack-again" + suffix, work: acks + who, against: "repeated fetches", unit: "/s", target: atLeast(0.7)},
	}
}

func calls() scenario {
	many, one := newCallRows("", "64 agents", busyAgents, 20), newCallRows("-alone", "1 agent", 1, 400)
	rows := []*row{
		many.firstGo, many.againGo, one.firstGo, one.againGo, many.firstRaw,
		many.firstTS, many.againTS, one.firstTS, one.againTS, many.ackVsFirst, many.ackVsRepeating,
	}
	return scenario{rows: rows, measure: func(ctx context.Context, w *world.World) error {
		s, callers, err := populate(ctx, w, "calls", busyAgents)
		if err != nil {
			return err
		}
		result, err := realResult(ctx, s, callers[0])
		if err != nil {
			return err
		}
		c := contest{site: s, callers: callers}
		if c.goEcho, err = startGoEcho(ctx, w, result); err != nil {
			return err
		}
		defer c.goEcho.Kill()
		if anyWanted(many.firstTS, many.againTS, one.firstTS, one.againTS) {
			if c.typeScriptEcho, err = startTypeScriptEcho(ctx, w, result); err != nil {
				return err
			}
			defer c.typeScriptEcho.Kill()
		}
		for round := range warmRounds + callRounds {
			for _, rows := range []*callRows{many, one} {
				if err := c.round(ctx, rows, round >= warmRounds); err != nil {
					return err
				}
			}
		}
		return s.checkPending(ctx, 0)
	}}
}

// realResult returns the connector's result for one message, for the baselines to answer with.
func realResult(ctx context.Context, s *site, c caller) ([]byte, error) {
	if err := s.push(ctx, messages(1, 1)); err != nil {
		return nil, err
	}
	sequence, err := c.next(ctx, agent.NextEventArgs{WaitSeconds: agent.MaxWaitSeconds})
	if err != nil {
		return nil, err
	}
	result, err := call[json.RawMessage](ctx, c, roster.ToolNextEvent, agent.NextEventArgs{})
	if err != nil {
		return nil, err
	}
	return result, c.ack(ctx, sequence)
}

type contest struct {
	site                   *site
	callers                []caller
	goEcho, typeScriptEcho *echoServer
}

// cost is what a burst of calls took of a server.
type cost struct{ microsEach, perSecond float64 }

// round sends every server the same requests, from the same number of connections.
func (c *contest) round(ctx context.Context, rows *callRows, counts bool) (err error) {
	if err := c.site.push(ctx, messages(rows.agents*rows.callsEach, rows.agents)); err != nil {
		return err
	}
	// sequences[a][i] is what comes before agent a's event i.
	sequences := make([][]int64, rows.agents)
	for a := range sequences {
		sequences[a] = make([]int64, rows.callsEach+1)
	}
	burst := func(server pid, step func(a, i int) error) (spent cost) {
		if err == nil {
			spent, err = rows.burst(ctx, server, step)
		}
		return spent
	}
	echo := func(server *echoServer, path string) cost {
		return burst(server.pid(), func(a, i int) error {
			_, err := caller{server.url + path, c.callers[a].token}.next(ctx, agent.NextEventArgs{After: sequences[a][i]})
			return err
		})
	}
	fetch := func(a, i int) (err error) {
		sequences[a][i+1], err = c.callers[a].next(ctx, agent.NextEventArgs{After: sequences[a][i]})
		return err
	}

	first, typed, again, raw := burst(c.site.pid, fetch), echo(c.goEcho, "/typed"), burst(c.site.pid, fetch), echo(c.goEcho, "/raw")
	acks := burst(c.site.pid, func(a, i int) error { return c.callers[a].ack(ctx, sequences[a][i+1]) })
	var typeScript cost
	if c.typeScriptEcho != nil {
		typeScript = echo(c.typeScriptEcho, "/")
	}
	if err != nil || !counts {
		return err
	}
	rows.firstGo.add(first.microsEach, typed.microsEach)
	rows.againGo.add(again.microsEach, typed.microsEach)
	rows.firstRaw.add(first.microsEach, raw.microsEach)
	rows.firstTS.add(first.microsEach, typeScript.microsEach)
	rows.againTS.add(again.microsEach, typeScript.microsEach)
	rows.ackVsFirst.add(acks.perSecond, first.perSecond)
	rows.ackVsRepeating.add(acks.perSecond, again.perSecond)
	return nil
}

// burst has every agent make its calls, one after another.
func (r *callRows) burst(ctx context.Context, server pid, step func(a, i int) error) (cost, error) {
	before, err := server.cpuTime()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := each(ctx, r.agents, r.agents, func(a int) error {
		for i := range r.callsEach {
			if err := step(a, i); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return cost{}, err
	}
	elapsed, count := time.Since(began), float64(r.agents*r.callsEach)
	after, err := server.cpuTime()
	return cost{microsEach: (after - before).Seconds() * 1e6 / count, perSecond: count / elapsed.Seconds()}, err
}
