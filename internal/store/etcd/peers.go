package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
)

// handOverWait is how long a leader that stops waits for a successor.
const handOverWait = time.Second

// Peers says how a member and the others reach each other.
type Peers struct {
	// Address is where the others find [Member.ServeHTTP].
	Address netip.AddrPort
	// CertificateFile holds the member's certificate and key, and CAFile their authority.
	CertificateFile, CAFile string
	// ServerName is in every member's certificate.
	ServerName string
	// Others are the members at the moment when this one was added. Only its first start needs them.
	Others []netip.AddrPort
}

func urlOf(address netip.AddrPort) url.URL { return url.URL{Scheme: "https", Host: address.String()} }

func (p *Peers) configure(c *embed.Config) {
	c.AdvertisePeerUrls, c.SnapshotCatchUpEntries = []url.URL{urlOf(p.Address)}, rememberedForPeers
	c.PeerTLSInfo = transport.TLSInfo{CertFile: p.CertificateFile, KeyFile: p.CertificateFile, TrustedCAFile: p.CAFile, ServerName: p.ServerName}
	c.InitialCluster, c.ClusterState = c.InitialClusterFromName(c.Name), embed.ClusterStateFlagExisting
	for i, other := range p.Others {
		c.InitialCluster += fmt.Sprintf(",other-%d=https://%s", i, other)
	}
}

// Peer is a member as the cluster knows it.
type Peer struct {
	ID uint64
	// Name is empty until it has first run.
	Name               string
	Address            netip.AddrPort
	Self, Votes, Leads bool
}

func (r *run) members() (all []Peer) {
	for _, m := range r.Cluster().Members() {
		address, _ := netip.ParseAddrPort(strings.TrimPrefix(m.PeerURLs[0], "https://")) // a member that is alone has none
		all = append(all, Peer{uint64(m.ID), m.Name, address, m.ID == r.MemberID(), !m.IsLearner, m.ID == r.Leader()})
	}
	return all
}

// Members returns what this member knows of all, which needs no quorum.
func (m *Member) Members() []Peer {
	if r := m.running.Load(); r != nil {
		return r.members()
	}
	return nil
}

// Grow restarts a member that was alone as one that can have peers. Calls wait meanwhile.
func (m *Member) Grow(peers *Peers) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running.Load() == nil {
		return m.halt
	}
	m.peers.Store(peers)
	m.stop(errStopped)
	err := m.start(m.life)
	if err != nil {
		m.config.Fail(fmt.Errorf("etcd did not restart: %w", err))
	}
	return err
}

// Announce tells the cluster the member's address, if that is news.
func (m *Member) Announce(ctx context.Context) error {
	return m.with(func(r *run) (err error) {
		address := m.peers.Load().Address
		if slices.ContainsFunc(r.members(), func(p Peer) bool { return p.Self && p.Address != address }) {
			_, err = r.UpdateMember(ctx, membership.Member{ID: r.MemberID(), RaftAttributes: membership.RaftAttributes{PeerURLs: []string{"https://" + address.String()}}})
		}
		return err
	})
}

// AddLearner adds a member that has no vote yet, so that its loss costs nothing.
func (m *Member) AddLearner(ctx context.Context, address netip.AddrPort) error {
	return m.with(func(r *run) error {
		_, err := r.AddMember(ctx, *membership.NewMemberAsLearner("", types.URLs{urlOf(address)}, "", new(time.Now())))
		return err
	})
}

// Promote asks for this member's vote. It is refused until the member has caught up.
func (m *Member) Promote(ctx context.Context) error {
	return m.with(func(r *run) (err error) {
		if !slices.ContainsFunc(r.members(), func(p Peer) bool { return p.Self && p.Votes }) {
			_, err = r.PromoteMember(ctx, uint64(r.MemberID()))
			err = cmp.Or(err, errors.New("the vote is granted, and yet to arrive"))
		}
		return err
	})
}

// Remove shuts a member out for good, unless the rest would lack a majority.
func (m *Member) Remove(ctx context.Context, id uint64) error {
	return m.with(func(r *run) error {
		_, err := r.RemoveMember(ctx, id)
		return err
	})
}

// handOver spares the others the wait for an election.
func (r *run) handOver() {
	if r.Leader() != r.MemberID() {
		return
	}
	done := make(chan struct{})
	go func() { defer close(done); _ = r.TryTransferLeadershipOnShutdown() }() // it ends with the server
	select {
	case <-done:
	case <-time.After(handOverWait):
	}
}

// ServeHTTP takes what a peer sends. The caller has checked that it is one.
func (m *Member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if running := m.running.Load(); running != nil {
		running.raft.ServeHTTP(timely{w, http.NewResponseController(w)}, r)
	} else {
		http.Error(w, errStopped.Error(), http.StatusServiceUnavailable)
	}
}

// timely bounds each write, as etcd's own listener does: a stream that is stuck on a dead
// connection would not take up the next.
type timely struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (t timely) Write(data []byte) (int, error) {
	defer t.bound()()
	return t.ResponseWriter.Write(data)
}

func (t timely) Flush() {
	defer t.bound()()
	_ = t.control.Flush() // the next write fails too
}

func (t timely) bound() (lift func()) {
	_ = t.control.SetWriteDeadline(time.Now().Add(rafthttp.ConnWriteTimeout))
	return func() { _ = t.control.SetWriteDeadline(time.Time{}) }
}
