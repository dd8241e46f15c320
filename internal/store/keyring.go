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

type keyring []sealingKey

type sealingKey struct {
	header []byte
	aead   cipher.AEAD
}

func newKeyring(keys [][]byte) (keyring, error) {
	if len(keys) == 0 {
		return nil, errors.New("there is no key to encrypt Secrets with")
	}
	var ring keyring
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, fmt.Errorf("the Secrets key is unusable: %w", err)
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		id := sha256.Sum256(key)
		ring = append(ring, sealingKey{fmt.Appendf(nil, "%s%x:", sealedPrefix, id[:4]), aead})
	}
	return ring, nil
}

func (r keyring) seal(etcdKey string, plain []byte) []byte {
	return r[0].aead.Seal(bytes.Clone(r[0].header), nil, plain, []byte(etcdKey))
}

// open returns the JSON in a value, whether or not it is encrypted.
func (r keyring) open(etcdKey string, value []byte) ([]byte, error) {
	if !bytes.HasPrefix(value, []byte(sealedPrefix)) {
		return value, nil
	}
	for _, key := range r {
		if sealed, ok := bytes.CutPrefix(value, key.header); ok {
			return key.aead.Open(nil, nil, sealed, []byte(etcdKey))
		}
	}
	return nil, errors.New("it is encrypted with a key that this server does not have")
}
