package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const formatVersion = 1

// An Image is what the store knows of one image.
type Image struct {
	ID      string   // the digest of its configuration
	Tags    []string // such as docker.io/library/nginx:latest
	Digests []string // such as docker.io/library/nginx@sha256:…
	Loaded  bool     // a user loaded it, so it cannot be pulled again
	Size    int64    // the bytes in its files
	Config  v1.Config
}

// index is the content of index.json. One that a Store holds is never changed, only replaced.
type index struct {
	Version int               `json:"version"`
	Names   map[string]target `json:"names"`
	Images  map[string]record `json:"images"`
}

type target struct {
	ID     string `json:"id"`
	Loaded bool   `json:"loaded,omitempty"`
}

type record struct {
	Layers []v1.Hash `json:"layers"` // lowest first
	Size   int64     `json:"size"`
	Config v1.Config `json:"config"`
}

func readIndex(path string) (index, error) {
	x := index{Version: formatVersion, Names: map[string]target{}, Images: map[string]record{}}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return x, nil
	}
	if err != nil {
		return x, err
	}
	err = json.Unmarshal(data, &x)
	if x.Version > formatVersion {
		return x, fmt.Errorf("%s has format %d, and this proa reads up to %d: use a newer proa", path, x.Version, formatVersion)
	}
	if err != nil {
		return x, fmt.Errorf("%s is damaged (%w): remove it, then load or pull the images again", path, err)
	}
	return x, nil
}

func (x index) write(path string) error {
	data, err := json.Marshal(x)
	if err != nil {
		return err
	}
	next := path + ".next"
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	if err := syncPath(next); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// edit returns a copy of x after change, without the images that no longer have a name.
func (x index) edit(change func(index)) index {
	x.Names, x.Images = maps.Clone(x.Names), maps.Clone(x.Images)
	change(x)
	named := map[string]record{}
	for _, t := range x.Names {
		named[t.ID] = x.Images[t.ID]
	}
	x.Images = named
	return x
}

// resolve finds the image with a name, an ID, or the start of an ID. It returns the full name, if ref is a name.
func (x index) resolve(ref string) (id, name string, found bool) {
	if _, ok := x.Images[ref]; ok {
		return ref, "", true
	}
	if named, err := parseName(ref); err == nil {
		if t, ok := x.Names[named.String()]; ok {
			return t.ID, named.String(), true
		}
	}
	// Fewer digits than `proa image ls` shows could be meant as a name, such as "db".
	if digits := strings.TrimPrefix(ref, "sha256:"); len(digits) >= 12 {
		for id := range x.Images {
			if strings.HasPrefix(id, "sha256:"+digits) {
				return id, "", true
			}
		}
	}
	return "", "", false
}

func (x index) image(id string) Image {
	img := Image{ID: id, Size: x.Images[id].Size, Config: x.Images[id].Config}
	for name, t := range x.Names {
		if t.ID != id {
			continue
		}
		img.Loaded = img.Loaded || t.Loaded
		if strings.Contains(name, "@") {
			img.Digests = append(img.Digests, name)
		} else {
			img.Tags = append(img.Tags, name)
		}
	}
	slices.Sort(img.Tags)
	slices.Sort(img.Digests)
	return img
}
