package image

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var errTooManyImages = fmt.Errorf("the archive lists more than %d images", maxImages)

// dockerSources reads the archive as `docker save` writes it.
func (a archive) dockerSources() ([]source, error) {
	var manifest tarball.Manifest
	if err := a.decode("manifest.json", &manifest); err != nil {
		return nil, err
	}
	if len(manifest) > maxImages {
		return nil, errTooManyImages
	}
	var sources []source
	for _, entry := range manifest {
		config, err := a.document(entry.Config)
		if err != nil {
			return nil, err
		}
		src := source{names: entry.RepoTags, config: config}
		for _, name := range entry.Layers {
			src.layers = append(src.layers, a.layer(name))
		}
		sources = append(sources, src)
	}
	return sources, nil
}

// ociSources reads the archive as an OCI image layout.
func (a archive) ociSources() ([]source, error) {
	var top v1.IndexManifest
	if err := a.decode("index.json", &top); err != nil {
		return nil, err
	}
	if len(top.Manifests) > maxImages {
		return nil, errTooManyImages
	}
	var sources []source
	for _, entry := range top.Manifests {
		if !forThisNode(entry) {
			continue
		}
		src, err := a.ociSource(entry, 0)
		if err != nil {
			return nil, err
		}
		src.names = ociNames(entry.Annotations)
		sources = append(sources, src)
	}
	if len(sources) == 0 && len(top.Manifests) > 0 {
		return nil, errNoPlatform
	}
	return sources, nil
}

var errNoPlatform = fmt.Errorf("the archive holds no image for linux/%s", runtime.GOARCH)

// forThisNode also passes over attestations, whose platform is "unknown".
func forThisNode(d v1.Descriptor) bool {
	return d.Platform == nil || runsHere(d.Platform.OS, d.Platform.Architecture)
}

func (a archive) ociSource(d v1.Descriptor, depth int) (source, error) {
	if depth > maxNesting {
		return source{}, fmt.Errorf("the archive's indexes are nested more than %d deep", maxNesting)
	}
	if d.MediaType.IsIndex() {
		var index v1.IndexManifest
		if err := a.decode(blobName(d), &index); err != nil {
			return source{}, err
		}
		i := slices.IndexFunc(index.Manifests, forThisNode)
		if i < 0 {
			return source{}, errNoPlatform
		}
		return a.ociSource(index.Manifests[i], depth+1)
	}
	var manifest v1.Manifest
	if err := a.decode(blobName(d), &manifest); err != nil {
		return source{}, err
	}
	config, err := a.document(blobName(manifest.Config))
	src := source{config: config}
	for _, layer := range manifest.Layers {
		src.layers = append(src.layers, a.layer(blobName(layer)))
	}
	return src, err
}

func blobName(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

func ociNames(annotations map[string]string) []string {
	if name := annotations["io.containerd.image.name"]; name != "" {
		return []string{name}
	}
	// Some tools put a whole name here, and others only a tag, such as "latest".
	if name := annotations["org.opencontainers.image.ref.name"]; strings.ContainsAny(name, "/:") {
		return []string{name}
	}
	return nil
}
