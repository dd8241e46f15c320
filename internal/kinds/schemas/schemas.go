// Package schemas holds the OpenAPI definitions of the built-in kinds, and the types by which
// server-side apply merges them. Both are embedded compressed and unpacked when first asked for.
//
// The definitions, with their descriptions, are derived from the sources of k8s.io/api,
// k8s.io/apimachinery, k8s.io/apiextensions-apiserver and k8s.io/kube-aggregator: Copyright The
// Kubernetes Authors, under the Apache License, Version 2.0.
package schemas

//go:generate go generate -C generate

import (
	"archive/zip"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
)

// archive holds two sorts of JSON file, each a map from names to schemas. "definitions" has them
// all. "merge/GROUP/VERSION/KIND" has those that one kind needs, without their descriptions.
//
//go:embed schemas.zip
var archive string

var files = sync.OnceValues(func() (map[string]*zip.File, error) {
	r, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	byName := make(map[string]*zip.File, len(r.File))
	for _, f := range r.File {
		byName[f.Name] = f
	}
	return byName, nil
})

// Digest changes whenever any definition does.
var Digest = sync.OnceValue(func() [sha256.Size]byte { return sha256.Sum256([]byte(archive)) })

// unpack decodes one file of the archive. If there is none of that name, the error is fs.ErrNotExist.
func unpack(name string, into any) error {
	all, err := files()
	if err != nil {
		return fmt.Errorf("embedded schemas: %w", err)
	}
	f := all[name]
	if f == nil {
		return fmt.Errorf("embedded schemas %s: %w", name, fs.ErrNotExist)
	}
	r, err := f.Open()
	if err != nil {
		return fmt.Errorf("embedded schemas %s: %w", name, err)
	}
	defer func() { _ = r.Close() }()
	data := make([]byte, f.UncompressedSize64)
	if _, err := io.ReadFull(r, data); err != nil {
		return fmt.Errorf("embedded schemas %s: %w", name, err)
	}
	return json.Unmarshal(data, into)
}
