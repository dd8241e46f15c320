package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The keys in etcd. Only objects are served.
const (
	objectPrefix = "/registry/"
	claimPrefix  = "/claims/"
	epochKey     = "/epoch"
)

// etcdTimeout bounds one call to etcd, with the wait for the cache that follows it.
const etcdTimeout = 30 * time.Second

// ErrUnavailable wraps every failure to get an answer from etcd.
var ErrUnavailable = errors.New("the store is not answering")

// Config says where and how a Store keeps its data.
type Config struct {
	// Dir is etcd's directory.
	Dir       string
	Resources []Resource
	// NewCustom returns an empty object of any custom resource.
	NewCustom func() Object
	// SecretKeys are 32 bytes each. The first encrypts; all decrypt.
	SecretKeys [][]byte
	// Quota bounds the JSON of all objects, in bytes. The default is an eighth of the memory.
	Quota int64
	// Retention is how long past states are kept, at least and if they fit; at most twice as long.
	Retention time.Duration
	Log       *slog.Logger
	// OnSharedChange, for tests, turns on a costly check that no reader changes a cached object.
	OnSharedChange func(error)
}

// Store is etcd and its cache.
type Store struct {
	config  Config
	member  *member
	etcd    *clientv3.Client
	keyring atomic.Pointer[keyring]
	// sealing is held for reading from when a value is encrypted until it is stored.
	sealing     sync.RWMutex
	collections collections
	claims      claims
	// prepared holds the *prepared of each write in flight, by etcd key.
	prepared sync.Map
	// used is the JSON of all objects, in bytes.
	used       atomic.Int64
	reclaiming sync.Mutex
	// crowded signals that etcd's file is nearly full.
	crowded chan struct{}

	// epoch is the revision of the epoch key, as far as the cache has come.
	epoch    atomic.Int64
	revision atomic.Int64
	// advanced is closed, and replaced, whenever revision moves.
	advanced atomic.Pointer[chan struct{}]

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
}

// Open starts etcd and returns once the cache holds all that it has.
func Open(ctx context.Context, config Config) (*Store, error) {
	if config.Quota == 0 {
		config.Quota = defaultQuota()
	}
	keyring, err := newKeyring(config.SecretKeys)
	if err != nil {
		return nil, err
	}
	member, err := startMember(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in %s: %w", config.Dir, err)
	}
	s := &Store{config: config, member: member, etcd: member.client}
	s.keyring.Store(&keyring)
	s.life, s.end = context.WithCancel(context.Background())
	s.crowded = make(chan struct{}, 1)
	s.advanced.Store(new(make(chan struct{})))
	s.collections.byName = map[string]*Collection{}
	for _, r := range config.Resources {
		s.collections.byName[r.Name] = newCollection(s, r)
	}
	if err := s.load(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot read the store in %s: %w", config.Dir, err)
	}
	s.tasks.Go(s.feed)
	s.tasks.Go(s.maintain)
	return s, nil
}

// Close stops the cache and etcd.
func (s *Store) Close() {
	s.end()
	s.tasks.Wait()
	s.member.stop()
	if s.config.OnSharedChange == nil {
		return
	}
	for _, c := range s.collections.list() {
		all, _ := c.List(Query{}, Range{})
		for _, e := range all.Entries {
			c.audit(e)
		}
	}
}

// Revision returns the revision that the cache has reached.
func (s *Store) Revision() int64 { return s.revision.Load() }

func (s *Store) advance(revision int64) {
	s.revision.Store(revision)
	close(*s.advanced.Swap(new(make(chan struct{}))))
}

// Await returns once the cache has reached a revision.
func (s *Store) Await(ctx context.Context, revision int64) error {
	for {
		advanced := *s.advanced.Load()
		if s.Revision() >= revision {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return unavailable(ctx.Err())
		case <-s.life.Done():
			return unavailable(errors.New("it is closed"))
		}
	}
}

// Sync returns once the cache holds every write that had finished, anywhere, before the call.
func (s *Store) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	answer, err := s.etcd.Get(ctx, epochKey, clientv3.WithCountOnly())
	if err != nil {
		return unavailable(err)
	}
	// The feed follows every key, so each revision reaches it as an event.
	return s.Await(ctx, answer.Header.Revision)
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
