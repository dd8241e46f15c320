package servers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"github.com/proa-run/proa/internal/datadir"
)

// Place is what a server remembers of how it belongs. A lone one on its own etcd has none. Later
// versions must still read it.
type Place struct {
	// External says that etcd is not embedded.
	External bool `json:"external,omitempty"`
	// Peer is where the others reach it.
	Peer netip.AddrPort `json:"peer,omitzero"`
	// Joined is set for all but the first server, and Joining until it is sure of its vote.
	Joined  bool `json:"joined,omitempty"`
	Joining bool `json:"joining,omitempty"`
	// Hosts are the peer ports that it was told of when it joined.
	Hosts []netip.AddrPort `json:"hosts,omitempty"`
	// Listen is the API's address that was chosen then.
	Listen string `json:"listen,omitempty"`
}

// ReadPlace reads a data directory's.
func ReadPlace(dir *datadir.Dir) (p Place, err error) {
	text, err := os.ReadFile(dir.Join(datadir.Place))
	if errors.Is(err, fs.ErrNotExist) {
		return p, nil
	}
	if err == nil && json.Unmarshal(text, &p) != nil {
		err = fmt.Errorf("%s is damaged: replace this server", dir.Join(datadir.Place))
	}
	return p, err
}

func (p Place) write(dir *datadir.Dir) error {
	text, _ := json.MarshalIndent(p, "", "  ")
	return datadir.WriteFile(dir.Join(datadir.Place), append(text, '\n'))
}

// Place returns the server's.
func (s *Server) Place() Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.place
}

func (s *Server) changePlace(change func(*Place)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.place
	change(&next)
	err := next.write(s.config.Dir)
	if err == nil {
		s.place = next
	}
	return err
}
