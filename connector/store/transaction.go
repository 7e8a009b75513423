package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxGroup bounds how long the first write of a group waits for the others.
const maxGroup = 256

// ErrClosed is returned once the store is closing.
var ErrClosed = errors.New("the store is closed")

// tx is one caller's view of a transaction.
type tx struct {
	*conn
	store *Store
	time  time.Time
	// now is time in the store's unit.
	now int64
	// afterCommit runs once the changes are durable, and not at all otherwise.
	afterCommit []func()
}

func (s *Store) newTx(c *conn) *tx {
	now := s.Now()
	return &tx{conn: c, store: s, time: now, now: now.UnixMilli()}
}

type write struct {
	do   func(*tx) error
	tx   *tx
	err  error
	done chan struct{}
}

// write returns once the function's changes are durable. If it fails, none of them are
// kept. A write that has begun is waited for, so that its caller knows the outcome.
func (s *Store) write(ctx context.Context, do func(*tx) error) error {
	w := &write{do: do, done: make(chan struct{})}
	select {
	case s.writes <- w:
		<-w.done
		return w.err
	case <-s.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read runs a function on one snapshot of the database.
func (s *Store) read(ctx context.Context, do func(*tx) error) (err error) {
	var reader *conn
	select {
	case reader = <-s.readers:
	case <-s.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { s.readers <- reader }()
	if err := reader.exec(`BEGIN`); err != nil {
		return err
	}
	defer func() {
		if ended := reader.exec(`ROLLBACK`); err == nil {
			err = ended
		}
	}()
	return do(s.newTx(reader))
}

// within is read or write for a function with a result.
func within[T any](ctx context.Context, run func(context.Context, func(*tx) error) error, do func(*tx) (T, error)) (T, error) {
	var result, none T
	err := run(ctx, func(t *tx) (err error) {
		result, err = do(t)
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

// runWriter commits all the writes that are waiting as one group, with one sync.
func (s *Store) runWriter() {
	defer close(s.closed)
	for {
		select {
		case first := <-s.writes:
			s.finish(s.gather(first))
		case <-s.closing:
			return
		}
	}
}

func (s *Store) gather(first *write) []*write {
	group := []*write{first}
	for len(group) < maxGroup {
		select {
		case next := <-s.writes:
			group = append(group, next)
		default:
			return group
		}
	}
	return group
}

func (s *Store) finish(group []*write) {
	err := s.commit(group)
	if err != nil {
		// SQLite may have rolled back by itself, and then says so here.
		_ = s.writer.exec(`ROLLBACK`)
	}
	for _, w := range group {
		if w.err == nil {
			w.err = err
		}
		if w.err == nil {
			for _, notify := range w.tx.afterCommit {
				notify()
			}
		}
		close(w.done)
	}
}

func (s *Store) commit(group []*write) error {
	if err := s.writer.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	if len(group) == 1 {
		// A savepoint copies each page that is touched, and a lone write needs none.
		if err := s.attempt(group[0]); err != nil {
			return err
		}
		return s.writer.exec(`COMMIT`)
	}
	for _, w := range group {
		if err := s.writer.exec(`SAVEPOINT one`); err != nil {
			return err
		}
		if s.attempt(w) != nil {
			if err := s.writer.exec(`ROLLBACK TO one`); err != nil {
				return err
			}
		}
		if err := s.writer.exec(`RELEASE one`); err != nil {
			return err
		}
	}
	return s.writer.exec(`COMMIT`)
}

// attempt keeps one write's panic from ending the process that serves every agent.
func (s *Store) attempt(w *write) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a write panicked: %v", cause)
		}
		w.err = err
	}()
	w.tx = s.newTx(s.writer)
	return w.do(w.tx)
}
