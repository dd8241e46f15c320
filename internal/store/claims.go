package store

import "sync"

// claims caches the keys of what objects hold alone, such as a Service's address.
type claims struct {
	mu   sync.RWMutex
	keys map[string]bool
}

func (c *claims) set(key string, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held {
		c.keys[key] = true
	} else {
		delete(c.keys, key)
	}
}

func (c *claims) replace(keys map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keys = keys
}

func (c *Collection) claimKey(claim string) string {
	return claimPrefix + c.resource.Name + "/" + claim
}

// Claimed reports whether an object of the collection holds a claim.
func (c *Collection) Claimed(claim string) bool {
	claims := &c.store.claims
	claims.mu.RLock()
	defer claims.mu.RUnlock()
	return claims.keys[c.claimKey(claim)]
}
