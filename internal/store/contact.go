package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/proa-run/proa/internal/store/etcd"
)

const (
	contactPeriod = 500 * time.Millisecond
	// contactPatience outlasts an election. A server that has had no answer for so long is cut off.
	contactPatience = 3 * time.Second
	// electionGrace lets the writes finish that a new leader has taken over.
	electionGrace = 300 * time.Millisecond
	readRetry     = 20 * time.Millisecond
)

var (
	// ErrCutOff says that the cache may be stale, and that nothing was tried.
	ErrCutOff = fmt.Errorf("%w: this server has no contact with a majority of etcd's members", ErrUnavailable)
	// ErrInDoubt says that a write got no answer. It may have been made, or may still be.
	ErrInDoubt = fmt.Errorf("%w: the write may or may not have been made", ErrUnavailable)

	errNewLeader = errors.New("etcd has changed its leader")
)

// contact is a time during which the cache is known to follow etcd. Its cause says why it ended.
type contact struct {
	context.Context
	end context.CancelCauseFunc
}

// reign is the part of a contact that etcd spends under one leader.
type reign contact

func (s *Store) regainContact() {
	ctx, end := context.WithCancelCause(s.life)
	s.contact.Store(&contact{ctx, end})
	s.beginReign()
}

func (s *Store) beginReign() (former *reign) {
	s.changingReign.Lock()
	defer s.changingReign.Unlock()
	ctx, end := context.WithCancelCause(s.contact.Load())
	return s.reign.Swap(&reign{ctx, end})
}

// Contact returns an error while the cache may be stale without bound.
func (s *Store) Contact() error {
	err := context.Cause(s.contact.Load())
	if errors.Is(err, context.Canceled) {
		return errClosed
	}
	return err
}

// Lost is closed once [Store.Contact] fails.
func (s *Store) Lost() <-chan struct{} { return s.contact.Load().Done() }

// keepContact asks with a read: a member may believe in a leader that no longer hears it.
func (s *Store) keepContact() {
	for {
		pause := contactPeriod
		if s.Contact() != nil {
			pause = feedRetry
		} else if s.engine.Alone() {
			pause = contactPatience // it only looks whether that is still so
		}
		select {
		case <-s.life.Done():
			return
		case <-time.After(pause):
		}
		if s.engine.Alone() {
			continue
		}
		ctx, cancel := context.WithTimeout(s.life, contactPatience)
		err := s.catchUp(ctx)
		cancel()
		switch had := s.Contact() == nil; {
		case err == nil && !had:
			s.config.Log.Info("the contact with etcd is back")
			s.regainContact()
		case err != nil && had:
			if !errors.Is(err, etcd.ErrDiskFull) {
				err = ErrCutOff
			}
			s.config.Log.Warn("requests are refused for now", "error", err)
			s.contact.Load().end(err)
		}
	}
}

// followElections ends the wait of writes that went to a leader that is gone. etcd would take 7 s.
func (s *Store) followElections() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-s.engine.Elections():
			if !s.engine.Alone() {
				former := s.beginReign()
				time.AfterFunc(electionGrace, func() { former.end(errNewLeader) })
			}
		}
	}
}

// Sync returns once the cache holds every write that had finished, anywhere, before the call.
func (s *Store) Sync(ctx context.Context) error {
	// A write finishes only once the cache of its server holds it.
	if s.engine.Alone() {
		return nil
	}
	return s.Check(ctx)
}

// Check is a Sync that asks etcd even where no other server can be ahead.
func (s *Store) Check(ctx context.Context) error {
	if err := s.Contact(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	contact := s.contact.Load()
	defer context.AfterFunc(contact, cancel)()
	if err := s.catchUp(ctx); err != nil {
		return cmp.Or(context.Cause(contact), err)
	}
	return nil
}

// Advanced is a Sync that reports whether the cache is now past a revision. What was refused at
// that revision may then deserve another look, since its client may have been at another server.
func (s *Store) Advanced(ctx context.Context, past int64) bool {
	return !s.engine.Alone() && s.Check(ctx) == nil && s.Revision() > past
}

func (s *Store) catchUp(ctx context.Context) error {
	revision, err := s.latest(ctx)
	if err != nil {
		return err
	}
	// The feed follows every key, so each revision reaches it as an event.
	return s.Await(ctx, revision)
}

// latest returns etcd's revision, which a majority has confirmed.
func (s *Store) latest(ctx context.Context) (int64, error) {
	for known := s.Revision(); ; time.Sleep(readRetry) {
		answer, err := s.get(ctx, epochKey, clientv3.WithCountOnly())
		switch {
		case err == nil && answer.Header.Revision < known:
			err = fmt.Errorf("etcd has gone back from revision %d to %d, as after a restore: start the server again", known, answer.Header.Revision)
			s.config.Fail(err)
			return 0, unavailable(err)
		case err == nil:
			return answer.Header.Revision, nil
		case ctx.Err() != nil, s.engine.Alone(), errors.Is(err, etcd.ErrDiskFull):
			return 0, unavailable(err)
		}
	}
}

func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (answer *clientv3.GetResponse, err error) {
	err = s.engine.Use(func(c *clientv3.Client) (err error) {
		answer, err = c.Get(ctx, key, options...)
		return err
	})
	return answer, err
}
