package image

import (
	_ "crypto/sha256" // package reference parses only the digests whose hash is linked in
	"fmt"

	"github.com/distribution/reference"
)

// parseName reads a name as Docker does: "nginx" is docker.io/library/nginx:latest, and a digest outweighs a tag.
func parseName(name string) (reference.Named, error) {
	ref, err := reference.ParseDockerRef(name)
	if err != nil {
		return nil, fmt.Errorf("%q is not an image name: %w", name, err)
	}
	return ref, nil
}

// parseTag is parseName for a name that a user gives to an image. A digest there would be a claim that nothing checks.
func parseTag(name string) (string, error) {
	ref, err := parseName(name)
	if err != nil {
		return "", err
	}
	if _, ok := ref.(reference.Digested); ok {
		return "", fmt.Errorf("a loaded image is named by a tag, but %q has a digest", name)
	}
	return ref.String(), nil
}
