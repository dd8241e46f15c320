package cri

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"
)

const (
	recordFile    = "status.json"
	recordVersion = 1
)

// errNoRecord marks a directory whose creation or removal a crash cut short.
var errNoRecord = errors.New("no whole record")

// A record is what outlives the runtime of a sandbox or a container. It holds no environment, and so no secret.
type record struct {
	Version int    `json:"version"`
	Sandbox string `json:"sandbox,omitempty"` // a container's
	Status  []byte `json:"status"`            // CRI's message as on the wire, where renaming a field changes nothing
}

// writeRecord does not wait for the disk. A power cut ends the container too, and the API server has its last status.
func writeRecord(dir, sandboxID string, status proto.Message) error {
	wire, err := proto.Marshal(status)
	if err != nil {
		return err
	}
	data, err := json.Marshal(record{recordVersion, sandboxID, wire})
	if err != nil {
		return err
	}
	path := filepath.Join(dir, recordFile)
	if err := os.WriteFile(path+".next", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}

func readRecord(dir string, status proto.Message) (sandboxID string, err error) {
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var rec record
	err = json.Unmarshal(data, &rec)
	if rec.Version > recordVersion {
		return "", fmt.Errorf("%s has format %d, and this proa reads up to %d: use a newer proa", path, rec.Version, recordVersion)
	}
	if err != nil || len(rec.Status) == 0 || proto.Unmarshal(rec.Status, status) != nil {
		return "", errNoRecord
	}
	return rec.Sandbox, nil
}
