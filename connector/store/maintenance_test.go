package store

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

func (h *harness) scanned(room string, newest event.Incoming) {
	h.t.Helper()
	position := h.vantage(room).Position
	position.EventID, position.EventAt = newest.EventID, newest.Timestamp.UnixMilli()
	h.must(h.IngestScan(ctx, Scan{Seat: Seat{helper, room}, Position: position}))
}

func TestPruneRemovesAllButWhatIsStillOwed(t *testing.T) {
	h := newHarness(t)
	var handled []event.Incoming
	for range pruneChunk + 10 {
		handled = append(handled, h.message(dev, "handled"))
	}
	h.push(handled...)
	_, err := h.SkipEvents(ctx, helper, 0)
	h.must(err)
	h.submit(message(dev, "sent"))
	h.must(h.Sent(ctx, h.nextSend(dev), "$sent"))
	h.submit(message(dev, "queued"))
	owed := h.say(dev, "pending")

	h.pass(retention + time.Second)
	h.must(h.Prune(ctx))
	h.push(handled[0])
	h.want(helper, "pending")

	h.scanned(dev, owed)
	h.must(h.Prune(ctx))
	for table, want := range map[string]int64{"events": 1, "outbox": 1, "sends": 1, "audit": 0} {
		if got := h.count(`SELECT count(*) FROM ` + table); got != want {
			t.Errorf("%s has %d rows, want %d", table, got, want)
		}
	}
	h.want(helper, "pending")
}

func TestWithheldEventsReturnWithinTheRetentionTimeOnly(t *testing.T) {
	h := newHarness(t)
	h.say(dev, "withheld")
	for _, c := range []struct {
		away time.Duration
		want []string
	}{{retention - time.Second, []string{"withheld"}}, {retention + time.Second, nil}} {
		h.setAccess(dev, roster.AccessNone)
		h.pass(c.away)
		h.must(h.Prune(ctx))
		h.setAccess(dev, roster.AccessRead)
		h.want(helper, c.want...)
	}
}

func TestEraseTakesOnlyARemovedAgent(t *testing.T) {
	h := newHarness(t)
	h.say(ops, "kept")
	before := h.want(helper, "kept")[0].Sequence
	h.must(h.ApplyRoster(ctx, roster.Roster{Settings: h.roster.Settings, Agents: h.roster.Agents[1:]}))
	h.pass(retention + time.Second)
	if situation, err := h.Situation(ctx, helper); err != nil || !situation.Expired {
		t.Fatalf("got %+v, %v", situation, err)
	}
	h.must(h.Erase(ctx, helper))
	h.must(h.Erase(ctx, other))
	h.apply(func(*roster.Agent) {})
	h.say(ops, "new")
	h.want(other, "kept", "new")
	if after := h.want(helper, "new")[0].Sequence; after <= before {
		t.Errorf("sequence %d came after %d", after, before)
	}
}

func TestFloodOfDenialsIsCountedInOneRow(t *testing.T) {
	h := newHarness(t)
	for range denialsPerMinute + 40 {
		h.must(h.AuditDenial(ctx, call(helper, roster.ToolReply), policy.Refuse(policy.RoomDenied, "no").In(ops)))
	}
	rows, err := h.Audit(ctx, AuditFilter{Agent: helper, Outcome: string(policy.RoomDenied), Limit: 1000})
	if err != nil || len(rows) != denialsPerMinute+1 || rows[denialsPerMinute].Count != 40 {
		t.Fatalf("got %d rows, %v", len(rows), err)
	}
}

func TestSecondProcessCannotLockTheVolume(t *testing.T) {
	dir := t.TempDir()
	unlock, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Lock(dir); err == nil || !strings.Contains(err.Error(), "another connector") {
		t.Errorf("got %v", err)
	}
	if err := unlock(); err != nil {
		t.Fatal(err)
	}
}

func TestMigrationsRunOnceWholeAndNeverBackwards(t *testing.T) {
	db, err := openDatabase(t.TempDir() + "/test.db")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	files := fstest.MapFS{"migrations/1.sql": {Data: []byte(`CREATE TABLE a (x); INSERT INTO a VALUES (1)`)}}
	run := func(second string) error {
		files["migrations/2.sql"] = &fstest.MapFile{Data: []byte(second)}
		return migrate(ctx, db, files)
	}
	if err := run(`UPDATE a SET x = x + 1; nonsense`); err == nil {
		t.Fatal("a broken migration passed")
	}
	var x int
	if run(`UPDATE a SET x = x + 1`) != nil || run(`nonsense`) != nil || db.QueryRowContext(ctx, `SELECT sum(x) FROM a`).Scan(&x) != nil || x != 2 {
		t.Fatalf("x is %d", x)
	}
	delete(files, "migrations/2.sql")
	if err := migrate(ctx, db, files); err == nil || !strings.Contains(err.Error(), "newer connector") {
		t.Errorf("opening a newer database: %v", err)
	}
}

func TestReviewStaysOutOfWhatAShorterRetentionHasPruned(t *testing.T) {
	h := newHarness(t)
	seat, old := Seat{helper, dev}, h.message(dev, "handled")
	h.must(h.IngestScan(ctx, Scan{
		Seat: seat, Events: []event.Incoming{old}, Position: Position{Epoch: 1, EventID: old.EventID, EventAt: old.Timestamp.UnixMilli()},
	}))
	if review, err := h.BeginReview(ctx, seat); err != nil || review == nil || !review.Covers(&old) {
		t.Fatalf("at first the review is %+v, %v", review, err)
	}
	h.pass(2 * retention)
	h.must(h.Prune(ctx))
	h.roster.Settings.Retention = 10 * retention
	h.apply(func(*roster.Agent) {})
	h.must(h.Prune(ctx))
	if review, err := h.BeginReview(ctx, seat); review != nil || err != nil {
		t.Errorf("the review is %+v, %v", review, err)
	}
}
