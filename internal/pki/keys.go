// Package pki owns a cluster's keys, and the certificates that it issues from them.
package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/proa-run/proa/internal/datadir"
)

const secretKeyBytes = 32

// Keys are a cluster's long-lived secrets.
type Keys struct {
	// CA signs the server's certificate and its clients'.
	CA *Authority
	// Secrets encrypt Secrets. The first is the current one.
	Secrets [][]byte
	// FrontProxy signs the certificate with which the server speaks for its users.
	FrontProxy *Authority
	// Signing signs the tokens of ServiceAccounts.
	Signing *ecdsa.PrivateKey

	secretsPath string
}

// Load reads the keys of a data directory. It makes them only while the directory holds no data:
// a new key beside old data would lock out every client and lose every Secret. A directory of an
// older format gets the keys that it lacks, and the present format. secretsPath may be "".
func Load(dir *datadir.Dir, secretsPath string) (*Keys, error) {
	in := func(name string) string { return dir.Join(datadir.Keys, name) }
	keys := &Keys{secretsPath: cmp.Or(secretsPath, in("secrets.key"))}
	authority := func(into **Authority) func([]byte) error {
		return func(text []byte) (err error) { *into, err = parseAuthority(text); return err }
	}
	for _, key := range []struct {
		path string
		// since is the first format that has the key.
		since    int
		generate func() ([]byte, error)
		parse    func([]byte) error
	}{
		{in("ca.pem"), 1, func() ([]byte, error) { return newAuthority("proa") }, authority(&keys.CA)},
		{keys.secretsPath, 1, func() ([]byte, error) { return formatSecretKeys([][]byte{NewSecretKey()}), nil }, func(text []byte) (err error) {
			keys.Secrets, err = parseSecretKeys(text)
			return err
		}},
		{in("front-proxy-ca.pem"), 2, func() ([]byte, error) { return newAuthority("proa front proxy") }, authority(&keys.FrontProxy)},
		{in("accounts.key"), 2, keyutil.MakeEllipticPrivateKeyPEM, keys.parseSigning},
	} {
		if err := load(dir, key.path, dir.Format >= key.since, key.generate, key.parse); err != nil {
			return nil, err
		}
	}
	return keys, dir.Upgrade()
}

func (k *Keys) parseSigning(text []byte) error {
	parsed, err := keyutil.ParsePrivateKeyPEM(text)
	if k.Signing, _ = parsed.(*ecdsa.PrivateKey); err == nil && k.Signing == nil {
		err = errors.New("it is no ECDSA key")
	}
	return err
}

// SaveSecrets makes some keys those of Secrets, once they are on the disk.
func (k *Keys) SaveSecrets(keys [][]byte) error {
	err := store(k.secretsPath, formatSecretKeys(keys))
	if err == nil {
		k.Secrets = keys
	}
	return err
}

func load(dir *datadir.Dir, path string, needed bool, generate func() ([]byte, error), parse func([]byte) error) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(dir.Join(datadir.Etcd)); needed && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the key %s is missing, and the cluster's data needs it: restore it from a backup, or start anew with `proa reset`", path)
		}
		if text, err = generate(); err == nil {
			err = store(path, text)
		}
	}
	if err != nil {
		return err
	}
	if err := parse(text); err != nil {
		return fmt.Errorf("the key %s is damaged: %w", path, err)
	}
	return nil
}

func store(path string, text []byte) error {
	folder := filepath.Dir(path)
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := datadir.WriteFile(path, text); err != nil {
		return err
	}
	return datadir.SyncDir(filepath.Dir(folder))
}

// NewSecretKey returns a fresh key for Secrets.
func NewSecretKey() []byte {
	key := make([]byte, secretKeyBytes)
	_, _ = rand.Read(key)
	return key
}

func formatSecretKeys(keys [][]byte) (text []byte) {
	for _, key := range keys {
		text = fmt.Appendf(text, "%x\n", key)
	}
	return text
}

// parseSecretKeys reads one key a line, in hex.
func parseSecretKeys(text []byte) (keys [][]byte, err error) {
	for line := range strings.FieldsSeq(strings.TrimPrefix(string(text), "\uFEFF")) {
		key, err := hex.DecodeString(line)
		if err != nil || len(key) != secretKeyBytes {
			return nil, fmt.Errorf("each line must be %d hex digits", 2*secretKeyBytes)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it is empty")
	}
	return keys, nil
}
