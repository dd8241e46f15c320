// Package differential measures how closely proa's API follows upstream's. It takes valid objects of
// every kind (the seeds), changes one field at a time, sends each to both servers as a dry run, and
// compares the code, the reason, the fields named and the object that comes back. Tables and
// discovery are compared too. Messages and warnings are not: they are proa's own.
//
// With upstream (see the flags in live_test.go):
//
//	go test -tags peers ./test/peers/differential -v -run Upstream -kinds Pod,Job -cases 0
//
// Without the tag, the tests replay a recorded sample of upstream's answers.
package differential

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed testdata/fixtures.yaml testdata/seeds
var objects embed.FS

const fixturesFile = "testdata/fixtures.yaml"

// Seed is a valid object.
type Seed struct {
	unstructured.Unstructured
	json []byte
}

// Seeds returns the objects that cases are made from.
func Seeds() ([]*Seed, error) { return load("testdata/seeds/*.yaml") }

func load(pattern string) ([]*Seed, error) {
	files, err := fs.Glob(objects, pattern)
	if err != nil {
		return nil, err
	}
	var seeds []*Seed
	for _, file := range files {
		text, err := objects.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
			s := &Seed{}
			if err := decoder.Decode(&s.Unstructured); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			if s.json, err = json.Marshal(s.Object); err != nil {
				return nil, err
			}
			seeds = append(seeds, s)
		}
	}
	return seeds, nil
}

// ID names the seed, as in "Pod-plain".
func (s *Seed) ID() string { return strings.TrimSuffix(s.GetKind()+"-"+s.GetName(), "-") }

// Dials reports whether a server that stores the seed may call the address in it.
func (s *Seed) Dials() bool {
	return s.GetKind() == "APIService" || strings.HasSuffix(s.GetKind(), "WebhookConfiguration")
}

// digest changes with everything here that upstream's answers depend on.
func (s *Seed) digest() string {
	fixtures, _ := objects.ReadFile(fixturesFile)
	return fmt.Sprintf("%.6x", sha256.Sum256(append(fixtures, s.json...)))
}

func (s *Seed) isReview() bool { return s.GetName() == "" }

func (s *Seed) collectionPath() string {
	prefix := "/apis/"
	if s.GroupVersionKind().Group == "" {
		prefix = "/api/"
	}
	prefix += s.GetAPIVersion()
	if s.GetNamespace() != "" {
		prefix += "/namespaces/" + s.GetNamespace()
	}
	plural, _ := meta.UnsafeGuessKindToResource(s.GroupVersionKind())
	return path.Join(prefix, plural.Resource)
}

func (s *Seed) objectPath() string { return path.Join(s.collectionPath(), s.GetName()) }
