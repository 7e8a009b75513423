//go:build faults

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/test/faults/checker"
)

const (
	longKills, longMessages = 200, 10_000
	shortMessages           = 250
	// backupAge is how many rounds older than its restore a backup is.
	backupAge = 3
)

// round is one fault and one kill, with all that the seed decides of them.
type round struct {
	fault
	messagesPerRoom int
	// The kill comes after so many of the round's replies, and a little later still.
	killAfter int
	killDelay time.Duration
	// killAgainAfter, unless 0, is when the connector is killed again as it starts.
	killAgainAfter time.Duration
	// pick chooses the agent and the room.
	pick int

	backupsFor []*round
	backup     []byte
	backupAt   time.Time
}

// plan deals each fault once, and for a long run deals on by weight until there are enough kills.
func plan(random *rand.Rand) []*round {
	var rounds []*round
	kills, messages := 0, shortMessages
	deal := func(deck []fault) {
		for _, i := range random.Perm(len(deck)) {
			if kills >= longKills {
				return
			}
			r := &round{fault: deck[i], killDelay: time.Duration(random.IntN(50_000)) * time.Microsecond, pick: random.IntN(1 << 20)}
			if kills++; random.IntN(3) == 0 {
				r.killAgainAfter = time.Duration(1+random.IntN(400)) * time.Millisecond
				kills++
			}
			rounds = append(rounds, r)
		}
	}
	deal(faults)
	for *long && kills < longKills {
		var deck []fault
		for _, f := range faults {
			deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
		}
		deal(deck)
		messages = longMessages
	}
	for i, r := range rounds {
		r.messagesPerRoom = 1 + messages/len(rounds)/busyRooms
		r.killAfter = 1 + random.IntN(r.messagesPerRoom*busyRooms)
		if r.restores {
			earlier := rounds[max(0, i-backupAge)]
			earlier.backupsFor = append(earlier.backupsFor, r)
		}
	}
	return rounds
}

func TestPromisesHoldWhileThingsBreak(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	rounds, began := plan(rand.New(rand.NewPCG(*seed, 0))), time.Now()
	dismissAgents := runAll(t, h.agents, (*answerer).run)
	dismissPeople := runAll(t, h.rooms, (*room).talk)

	var played []*round
	for i, r := range rounds {
		t.Logf("%s round %d of %d: %s", time.Now().UTC().Format("15:04:05.000"), i+1, len(rounds), r.name)
		if err := h.play(t.Context(), r); err != nil {
			t.Errorf("round %d (%s): %v", i+1, r.name, err)
			h.site.Start(t)
			break
		}
		played = append(played, r)
	}
	dismissPeople()
	ended := time.Now()

	// A backlog gets all the time that it needs, as long as it moves.
	for sends := int64(-1); sends < h.requests.sends.Load(); {
		if sends = h.requests.sends.Load(); wait.Poll(t.Context(), h.idle) == nil {
			break
		}
	}
	verdict, err := h.settle(t.Context(), ended)
	if err != nil {
		t.Errorf("the run did not come to rest: %v", err)
	}
	dismissAgents()
	h.report(played, verdict, time.Since(began))
}

// settle waits for a review of every room, which must neither double nor leak, and then checks until
// the promises are kept, since more may turn up late. A copy that is taken back meanwhile still counts.
func (h *harness) settle(ctx context.Context, ended time.Time) (verdict checker.Verdict, err error) {
	// One review of a long run's rooms takes about as long as a wait.
	poll := func(check func() error) error {
		if err := wait.Poll(ctx, check); err == nil || !*long {
			return err
		}
		return wait.Poll(ctx, check)
	}
	unreviewed := poll(func() error { return h.site.Reviewed(ctx, ended) })
	err = poll(func() error {
		before := h.idle()
		if verdict = h.check(); !verdict.Kept() && len(verdict.Leaked) == 0 {
			return errors.New("messages or replies are missing, or doubled")
		}
		return errors.Join(before, h.idle())
	})
	return verdict, errors.Join(unreviewed, err)
}

// runAll runs a function for each actor until dismiss is called, at the latest when the test ends.
func runAll[Actor any](t *testing.T, actors []Actor, run func(Actor, context.Context)) (dismiss func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, actor := range actors {
		running.Go(func() { run(actor, ctx) })
	}
	dismiss = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(dismiss)
	return dismiss
}

func (h *harness) report(played []*round, v checker.Verdict, took time.Duration) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nSeed %d on %s, %s\n\nkill -9\t%d\n", *seed, h.site.Homeserver.Kind, took.Round(time.Second), h.kills)
	times := map[string]int{}
	for _, r := range played {
		times[r.name]++
	}
	for _, f := range faults {
		fmt.Fprintf(table, "%s\t%d\n", f.name, times[f.name])
	}
	var said int64
	for _, room := range h.rooms {
		said += room.said.Load()
	}
	fmt.Fprintf(table, "\t\nmessages written\t%d\nowed to agents\t%d\n", said, v.Owed)
	if int64(v.Owed) < said/2 {
		h.t.Errorf("the checker finds only %d of %d messages owed", v.Owed, said)
	}
	for _, broken := range []struct {
		name  string
		cases []string
	}{{"lost", v.Lost}, {"unanswered", v.Unanswered}, {"doubled", v.Doubled}, {"leaked", v.Leaked}} {
		fmt.Fprintf(table, "%s\t%d\n", broken.name, len(broken.cases))
		for _, line := range broken.cases[:min(len(broken.cases), 10)] {
			h.t.Errorf("%s: %s", broken.name, line)
		}
	}
	fmt.Fprintf(table, "withdrawn\t%d\n\n", v.Withdrawn)
	must(h.t, table.Flush())
}
