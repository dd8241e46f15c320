package cluster

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/proa-run/proa/internal/pki"
)

// RotationPath takes a POST that has the key of Secrets rotated.
const RotationPath = "/proa/secrets/rotate-key"

// Rotation is the answer to such a POST.
type Rotation struct {
	// Secrets is how many were encrypted anew.
	Secrets int `json:"secrets"`
}

// RotateSecretsKey encrypts every Secret with a new key. At each moment the key file holds every
// key that a stored value needs, so a kill loses nothing, and the next rotation finishes the job.
func (c *Cluster) RotateSecretsKey(ctx context.Context) (rotation Rotation, err error) {
	c.rotating.Lock()
	defer c.rotating.Unlock()
	keys := append([][]byte{pki.NewSecretKey()}, c.keys.Secrets...)
	if err := c.keys.SaveSecrets(keys); err != nil {
		return rotation, err
	}
	if rotation.Secrets, err = c.store.Reseal(ctx, keys); err != nil {
		return rotation, err
	}
	return rotation, c.keys.SaveSecrets(keys[:1])
}

func (c *Cluster) serveRotation(w http.ResponseWriter, r *http.Request) {
	rotation, err := c.RotateSecretsKey(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(rotation)
}
