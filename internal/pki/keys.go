// Package pki owns a cluster's keys, and the certificates that it issues from them.
package pki

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/proa-run/proa/internal/datadir"
)

const secretKeyBytes = 32

// Keys are a cluster's long-lived secrets.
type Keys struct {
	// CA signs the server's certificate and its clients'.
	CA *Authority
	// Secrets encrypt Secrets. The first is the current one.
	Secrets [][]byte
}

// Load reads the keys of a data directory. It makes them only while the directory holds no data:
// a new key beside old data would lock out every client and lose every Secret.
func Load(dir *datadir.Dir) (*Keys, error) {
	var keys Keys
	err := load(dir, "ca.pem", newAuthority, func(text []byte) (err error) {
		keys.CA, err = parseAuthority(text)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &keys, load(dir, "secrets.key", newSecretKey, func(text []byte) (err error) {
		keys.Secrets, err = parseSecretKeys(text)
		return err
	})
}

func load(dir *datadir.Dir, name string, generate func() ([]byte, error), parse func([]byte) error) error {
	path := dir.Join(datadir.Keys, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(dir.Join(datadir.Etcd)); !errors.Is(err, fs.ErrNotExist) {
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

func newSecretKey() ([]byte, error) {
	key := make([]byte, secretKeyBytes)
	_, err := rand.Read(key)
	return fmt.Appendf(nil, "%x\n", key), err
}

// parseSecretKeys reads one key a line, in hex.
func parseSecretKeys(text []byte) (keys [][]byte, err error) {
	for line := range strings.FieldsSeq(string(text)) {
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
