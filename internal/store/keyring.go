package store

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"fmt"
)

// An encrypted value is "aes-gcm:KEYID:", a nonce and the sealed JSON. Its etcd key is sealed in
// with it, so a value that is moved to another name does not open.
const sealedPrefix = "aes-gcm:"

// keyring never changes. Its first key encrypts.
type keyring struct {
	keys    [][]byte
	ciphers []sealingKey
	// revision is that of the note that it follows from. A write that it has sealed compares that.
	revision int64
}

type sealingKey struct {
	header []byte
	aead   cipher.AEAD
}

func keyID(key []byte) string { return fmt.Sprintf("%x", sha256.Sum256(key)) }

func newKeyring(keys [][]byte, revision int64) (*keyring, error) {
	if len(keys) == 0 {
		return nil, errors.New("there is no key to encrypt Secrets with")
	}
	ring := &keyring{keys: keys, revision: revision}
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, fmt.Errorf("the Secrets key is unusable: %w", err)
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		ring.ciphers = append(ring.ciphers, sealingKey{[]byte(sealedPrefix + keyID(key)[:8] + ":"), aead})
	}
	return ring, nil
}

func (r *keyring) seal(etcdKey string, plain []byte) ([]byte, Guard) {
	first := r.ciphers[0]
	return first.aead.Seal(bytes.Clone(first.header), nil, plain, []byte(etcdKey)), Guard{notePrefix + keysNote, r.revision}
}

// open returns the JSON in a value, whether or not it is encrypted.
func (r *keyring) open(etcdKey string, value []byte) ([]byte, error) {
	if !bytes.HasPrefix(value, []byte(sealedPrefix)) {
		return value, nil
	}
	for _, key := range r.ciphers {
		if sealed, ok := bytes.CutPrefix(value, key.header); ok {
			return key.aead.Open(nil, nil, sealed, []byte(etcdKey))
		}
	}
	return nil, errors.New("it is encrypted with a key that this server does not have")
}
