package store

import (
	"maps"
	"sync"
	"time"
)

// fetchDelay is how long the note of a fetch waits for another write, usually its acknowledgement.
const fetchDelay = time.Second

type outboxKey struct{ agent, sequence int64 }

// fetches remembers which events were handed out, until the next commit takes that along.
// So a read costs no commit of its own.
type fetches struct {
	due *time.Timer
	// lostBefore is the time of the start, if that followed a crash. Where a missed fetch would
	// cost the agent an event, all that was queued before it counts as fetched.
	lostBefore int64

	mutex sync.Mutex
	at    map[outboxKey]int64
	// rulings is odd while an open transaction has gone by what was fetched. A read that such a
	// transaction overlaps may hand out what it took for unread, and has to be made again behind it.
	rulings uint64
}

func newFetches() *fetches {
	return &fetches{due: time.NewTimer(fetchDelay), at: map[outboxKey]int64{}}
}

// beginRead returns what note needs to know of the time before a read's snapshot.
func (f *fetches) beginRead() uint64 {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.rulings
}

// note reports false if a ruling has overlapped the read.
func (f *fetches) note(key outboxKey, now int64, began uint64) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if began%2 == 1 || began != f.rulings {
		return false
	}
	if len(f.at) == 0 {
		f.due.Reset(fetchDelay)
	}
	if _, noted := f.at[key]; !noted {
		f.at[key] = now
	}
	return true
}

// write puts the notes in the writer's transaction, and returns them for ended.
func (f *fetches) write(writer *conn) (map[outboxKey]int64, error) {
	f.mutex.Lock()
	notes := maps.Clone(f.at)
	f.mutex.Unlock()
	for key, at := range notes {
		if err := writer.exec(`UPDATE outbox SET fetched_at = ? WHERE agent = ? AND sequence = ? AND fetched_at = 0`,
			at, key.agent, key.sequence); err != nil {
			return nil, err
		}
	}
	return notes, nil
}

// ended is told of the end of each write transaction, and of the notes that it has made durable.
func (f *fetches) ended(committed map[outboxKey]int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.rulings += f.rulings % 2
	for key := range committed {
		delete(f.at, key)
	}
	if len(f.at) > 0 {
		f.due.Reset(fetchDelay)
	}
}

func (f *fetches) waiting() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return len(f.at) > 0
}

// settleFetches comes before anything that goes by fetched_at, and keeps that true until the commit.
func (t *tx) settleFetches() error {
	f := t.store.fetches
	f.mutex.Lock()
	f.rulings |= 1
	f.mutex.Unlock()
	_, err := f.write(t.conn)
	return err
}
