// Package servers is how several servers make one cluster: joining and leaving, the port at which
// they reach each other, and what each knows of the rest. It brings up the store, since which etcd
// that runs on depends on all this. A lone server opens no port.
package servers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/store"
	"github.com/proa-run/proa/internal/store/etcd"
	"github.com/proa-run/proa/internal/tunnel"
)

// Config describes one server.
type Config struct {
	Dir  *datadir.Dir
	Keys *pki.Keys
	// Store lacks what concerns keys.
	Store store.Config
	// External is the client of an etcd that is not embedded, or nil.
	External etcd.Engine
	// API is where the server listens. Advertise is the address that the user has named, if any, and
	// Reachable the best guess at one.
	API                  netip.AddrPort
	Advertise, Reachable netip.Addr
	// PeerPort is 0 to have one chosen.
	PeerPort uint16
	// Ready reports whether the server takes requests.
	Ready func() bool
	Log   *slog.Logger
}

// Server is this one among the others.
type Server struct {
	config Config
	// Name is the server's for life.
	Name    string
	Store   *store.Store
	Cluster Identity
	// member is nil with an external etcd.
	member  *etcd.Member
	records store.Notes[Record]
	routes  *http.ServeMux
	port    atomic.Pointer[peerPort]
	// ready holds how the other servers were when last asked.
	ready atomic.Pointer[[]State]

	// admitting lets one server in at a time.
	admitting sync.Mutex
	// peers is set when the port opens for a first of them.
	peers *etcd.Peers

	mu    sync.Mutex
	place Place
	// joined is set if this run has taken the server into the cluster.
	joined bool
	// leaving keeps the record from coming back.
	leaving atomic.Bool

	publishing sync.Mutex
	record     Record
	described  chan struct{}
}

// Identity is what all servers of a cluster share. It is a note in the store.
type Identity struct {
	// ID is that of the first data directory.
	ID string `json:"id"`
	// Format is the newest that any server has written.
	Format int `json:"format"`
	// Pin is the digest of the CA.
	Pin      string       `json:"pin"`
	Services netip.Prefix `json:"services"`
	Pods     netip.Prefix `json:"pods"`
}

const identityNote = "cluster"

// New returns a server whose store is yet to open.
func New(config Config) (s *Server, err error) {
	s = &Server{config: config, Name: config.Dir.ID, routes: http.NewServeMux(), described: make(chan struct{}, 1)}
	if s.place, err = ReadPlace(config.Dir); err != nil {
		return nil, err
	}
	engine := config.External
	if engine == nil {
		// The kubeconfig is written at the end of the first start.
		s.member = etcd.NewMember(etcd.Config{
			Dir: config.Dir.Join(datadir.Etcd), Name: s.Name, Used: config.Dir.Has(datadir.Kubeconfig) && !s.place.Joining,
			Quota: store.FileQuota(config.Store.Quota), Log: config.Log, Fail: config.Store.Fail,
		})
		engine = s.member
		s.routes.Handle("/", s.member)
	}
	config.Store.SecretKeys, config.Store.SaveKeys, config.Store.FetchKeys = config.Keys.Secrets, config.Keys.SaveSecrets, s.fetchKeys
	if s.Store, err = store.New(engine, config.Store); err != nil {
		return nil, err
	}
	s.records = store.NotesIn[Record](s.Store, store.ServersFolder+"records/")
	s.Handle(map[string]http.Handler{
		statePath: tunnel.Answer(s.state), seatPath: tunnel.Answer(s.seat), removalPath: tunnel.Answer(s.serveRemoval),
		"GET " + keysPath: tunnel.Answer(s.tellKeys), "POST " + keysPath: tunnel.Answer(s.holdKey),
	})
	return s, nil
}

// Open returns once the store holds the cluster. A server that joins has no vote yet.
func (s *Server) Open(ctx context.Context) (err error) {
	var peers *etcd.Peers
	if s.HasPeers() {
		if peers, err = s.openPort(s.ownAddress(), true); err != nil {
			return err
		}
	}
	switch {
	case s.member == nil:
		err = s.checkExternal(ctx)
	case s.place.Joining:
		err = s.takeSeat(ctx, peers)
	default:
		err = s.member.Start(ctx, peers)
	}
	if err == nil {
		err = s.Store.Open(ctx)
	}
	if err == nil {
		err = s.identify(ctx)
	}
	return err
}

// checkExternal comes before anything is read, or written, with keys that may be another cluster's.
func (s *Server) checkExternal(ctx context.Context) error {
	found, objects, err := store.NotesIn[Identity](s.Store, "").Peek(ctx, identityNote)
	switch {
	case err != nil:
		return fmt.Errorf("etcd cannot be read: %w", err)
	case found != nil:
		err = s.check(*found)
	case objects:
		err = errors.New("the etcd holds objects that are not proa's: give proa an etcd of its own")
	case s.place.Joined || s.config.Dir.Has(datadir.Kubeconfig):
		err = fmt.Errorf("the etcd is empty, but %s has been a cluster's: check --etcd-endpoints, restore etcd, or start anew with `proa reset`", s.config.Dir.Path)
	}
	if err != nil || s.place.External {
		return err
	}
	return s.changePlace(func(p *Place) { p.External = true })
}

func (s *Server) check(cluster Identity) error {
	switch {
	case cluster.Pin != s.config.Keys.CA.Pin():
		return fmt.Errorf("the store is a cluster's whose keys are not those in %s: a further server gets them with --join and --token, in an empty directory", s.config.Dir.Path)
	case cluster.Format > datadir.Format:
		return fmt.Errorf("the cluster has format version %d, and this proa reads up to %d: use a newer proa", cluster.Format, datadir.Format)
	}
	return nil
}

func (s *Server) identify(ctx context.Context) error {
	notes, dir := store.NotesIn[Identity](s.Store, ""), s.config.Dir
	s.Cluster = Identity{dir.ID, datadir.Format, s.config.Keys.CA.Pin(), dir.ServiceCIDR, dir.PodCIDR}
	if _, revision := notes.Get(identityNote); revision == 0 {
		if _, err := notes.Put(ctx, identityNote, s.Cluster, 0); !errors.Is(err, store.ErrStale) {
			return err
		}
	}
	s.Cluster, _ = notes.Get(identityNote)
	return s.check(s.Cluster)
}

// HasPeers reports whether the server has, or has had, others beside it.
func (s *Server) HasPeers() bool {
	return s.port.Load() != nil || s.Place().Joined || s.Place().Peer.IsValid()
}

// Close stops the store, and then the peer port.
func (s *Server) Close() error {
	s.Store.Close()
	if port := s.port.Load(); port != nil {
		return port.close()
	}
	return nil
}

// insist repeats work while it fails in a way that may pass, and says once what for.
func (s *Server) insist(ctx context.Context, what string, work func(context.Context) error) error {
	const attempt, pause, quiet = 15 * time.Second, 200 * time.Millisecond, 2 * time.Second
	for began, said := time.Now(), ""; ; {
		bounded, cancel := context.WithTimeout(ctx, attempt)
		err := work(bounded)
		if cancel(); !tunnel.Passing(err) {
			return err
		}
		if time.Since(began) > quiet && said != err.Error() && ctx.Err() == nil {
			said = err.Error()
			s.config.Log.Warn("waiting "+what, "cause", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting %s: %w", context.Cause(ctx), what, err)
		case <-time.After(pause):
		}
	}
}

func refuse(code int, format string, args ...any) error {
	return &tunnel.Refused{Code: code, Cause: fmt.Sprintf(format, args...)}
}
