package differential

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Description is what upstream says of its API as a whole.
type Description struct {
	Schema    Schema
	Discovery map[string]Answer
}

// Recording is upstream's answers to cases of one seed.
type Recording struct {
	// Digest is the seed's at the time of recording.
	Digest  string
	Cases   []Case
	Answers []Answer
}

// Sample is what can be compared without upstream.
type Sample struct {
	Description
	// Recordings are by seed ID.
	Recordings map[string]Recording
}

func readCompressed(file string, into any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(r).Decode(into)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	return nil
}

// writeCompressed replaces a file in one step, as several runs may share a cache.
func writeCompressed(file string, value any) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	draft := fmt.Sprintf("%s.%d", file, os.Getpid())
	if err := errors.Join(json.NewEncoder(w).Encode(value), w.Close(), os.WriteFile(draft, out.Bytes(), 0o644)); err != nil {
		return err
	}
	return os.Rename(draft, file)
}
