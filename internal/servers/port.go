package servers

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/store/etcd"
	"github.com/proa-run/proa/internal/tunnel"
)

// The routes of the peer port, beside etcd's. Whoever reaches them has a certificate of the peers' authority.
const (
	statePath   = "/proa/state"
	seatPath    = "/proa/seat"
	removalPath = "/proa/removal"
	keysPath    = "/proa/keys"
)

// Peer ports are chosen below both the node ports and those that the kernel gives to connections.
const firstPort, ports = 10000, 20000

// peerPort is the listener for the other servers, and the way to theirs.
type peerPort struct {
	*pki.Peer
	address   netip.AddrPort
	server    *http.Server
	transport *http.Transport
}

// Handle adds routes for the other servers.
func (s *Server) Handle(routes map[string]http.Handler) {
	for pattern, handler := range routes {
		s.routes.Handle(pattern, handler)
	}
}

// ownAddress is the one for a server that knows of peers: the one that it had, if the machine still has that.
func (s *Server) ownAddress() netip.Addr {
	place := s.Place()
	if had := place.Peer.Addr(); had.IsValid() && isOwn(had) {
		return cmp.Or(s.config.Advertise, had)
	}
	for _, host := range place.Hosts {
		// This sends nothing.
		if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(host)); err == nil {
			defer conn.Close()
			return s.addressFor(conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr())
		}
	}
	return s.addressFor(s.config.Reachable)
}

// addressFor is the one for a server that has met another through one of its addresses.
func (s *Server) addressFor(met netip.Addr) netip.Addr {
	if bound := s.config.API.Addr(); met.IsLoopback() && bound.IsUnspecified() || bound.IsGlobalUnicast() {
		met = s.config.Reachable
	}
	return cmp.Or(s.config.Advertise, met.Unmap())
}

func isOwn(address netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 0)))
	return err == nil && conn.Close() == nil
}

// listen keeps the port that the others know. A first one follows from the API's, so that servers
// on one machine do not take each other's while they are down: 6443 gives 16443.
func (s *Server) listen(address netip.Addr) (net.Listener, netip.AddrPort, error) {
	place, bind := s.Place(), address
	if !isOwn(address) { // a router translates it
		bind = netip.IPv4Unspecified()
	}
	fixed := cmp.Or(s.config.PeerPort, place.Peer.Port())
	for i := 0; ; i++ {
		port := cmp.Or(fixed, uint16(firstPort+(int(s.config.API.Port())+i)%ports))
		own := netip.AddrPortFrom(address, port)
		if fixed == 0 && slices.Contains(place.Hosts, own) {
			continue
		}
		listener, err := net.Listen("tcp", netip.AddrPortFrom(bind, port).String())
		if err == nil {
			return listener, own, nil
		}
		if fixed != 0 || i >= 100 {
			return nil, own, fmt.Errorf("cannot listen for the other servers: %w; --peer-port names another port", err)
		}
	}
}

// openPort returns what a member needs to be reached there.
func (s *Server) openPort(address netip.Addr, known bool) (*etcd.Peers, error) {
	credentials, err := s.config.Keys.Peer(s.Name, known)
	if err != nil {
		return nil, err
	}
	listener, own, err := s.listen(address)
	if err != nil {
		return nil, err
	}
	if own != s.Place().Peer {
		if err := s.changePlace(func(p *Place) { p.Peer = own }); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	port := &peerPort{
		Peer: credentials, address: own,
		server: &http.Server{Handler: s.routes, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug)},
		transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: askWait}).DialContext, TLSClientConfig: credentials.TLS.Clone(),
			TLSHandshakeTimeout: askWait, IdleConnTimeout: time.Minute, DisableCompression: true,
		},
	}
	s.port.Store(port)
	go func() { _ = port.server.Serve(tls.NewListener(listener, credentials.TLS)) }() // until close
	return &etcd.Peers{Address: own, CertificateFile: credentials.CertificateFile, CAFile: credentials.CAFile, ServerName: pki.PeerName}, nil
}

func (p *peerPort) close() error {
	p.transport.CloseIdleConnections()
	return p.server.Close()
}

// at returns the routes at some peer ports, leaving out this server's.
func (s *Server) at(addresses ...netip.AddrPort) (all []tunnel.Remote) {
	port := s.port.Load()
	for _, address := range addresses {
		if port != nil && address.IsValid() && address != port.address {
			all = append(all, tunnel.Remote{Transport: port.transport, Base: "https://" + address.String()})
		}
	}
	return all
}

// Peers returns the routes of the other servers.
func (s *Server) Peers() []tunnel.Remote { return s.at(s.peerAddresses()...) }

func (s *Server) peerAddresses() (all []netip.AddrPort) {
	for _, r := range s.Records() {
		if r.Peer.IsValid() {
			all = append(all, r.Peer)
		}
	}
	return all
}
