package image

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/proa-run/proa/internal/datadir"
)

// Registries says how registries are reached. It is kept in the store's directory and read at each
// pull, so that a new start changes it under a runtime that keeps running.
type Registries struct {
	// Mirrors holds, by a registry's name, the URLs to try before it. They get no credentials.
	Mirrors map[string][]string `json:"mirrors,omitempty"`
	// Authorities are certificates in PEM, trusted beside the machine's own.
	Authorities []byte `json:"authorities,omitempty"`
}

const registriesFile = "registries.json"

// AddMirror takes REGISTRY=URL.
func (r *Registries) AddMirror(text string) error {
	registry, address, _ := strings.Cut(text, "=")
	u, err := url.Parse(address)
	if err != nil || registry == "" || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("it must be REGISTRY=URL, such as docker.io=https://mirror.example, with no password")
	}
	if r.Mirrors == nil {
		r.Mirrors = map[string][]string{}
	}
	r.Mirrors[registry] = append(r.Mirrors[registry], address)
	return nil
}

// AddAuthority takes the path of a file with certificates.
func (r *Registries) AddAuthority(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil || !x509.NewCertPool().AppendCertsFromPEM(text) {
		return fmt.Errorf("%s holds no PEM certificate", path)
	}
	r.Authorities = slices.Concat(r.Authorities, text, []byte("\n"))
	return nil
}

// Save makes r the settings of the store in dir.
func (r Registries) Save(dir string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, registriesFile)
	if len(r.Mirrors)+len(r.Authorities) == 0 {
		return os.RemoveAll(path)
	}
	return datadir.WriteFile(path, text)
}

func readRegistries(dir string) (r Registries, err error) {
	text, err := os.ReadFile(filepath.Join(dir, registriesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}
