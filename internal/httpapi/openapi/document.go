package openapi

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"sync"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/openapiconv"
	"k8s.io/kube-openapi/pkg/schemamutation"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/schemas"
)

// v2Form is the extension under which a definition keeps what OpenAPI v2 has in its place.
const v2Form = "x-kubernetes-v2-schema"

// version is what differs between the two versions of OpenAPI.
type version struct {
	protobufType string
	isV2         bool
	// finish turns the neutral description into this version's. It may change what it is given.
	finish func(*spec.Swagger) (any, error)
	parse  func(json []byte) (proto.Message, error)
}

var (
	v2 = version{
		protobufType: "application/com.github.proto-openapi.spec.v2.v1.0+protobuf",
		isV2:         true,
		finish:       finishV2,
		parse:        func(data []byte) (proto.Message, error) { return openapiv2.ParseDocument(data) },
	}
	v3 = version{
		protobufType: "application/com.github.proto-openapi.spec.v3.v1.0+protobuf",
		finish:       finishV3,
		parse:        func(data []byte) (proto.Message, error) { return openapiv3.ParseDocument(data) },
	}
)

// document describes some kinds. Each function does its work once.
type document struct {
	version version
	kinds   []*kinds.Kind
	// hash names the content without building it, so that the index of documents is cheap.
	hash func() (string, error)
	// json and protobuf return the gzipped encodings.
	json, protobuf func() ([]byte, error)
}

func newDocument(v version, described []*kinds.Kind) *document {
	d := &document{version: v, kinds: described}
	d.hash = sync.OnceValues(func() (string, error) {
		sum, digest := sha256.New(), schemas.Digest()
		sum.Write(digest[:])
		for _, k := range described {
			if k.Custom != nil {
				sum.Write([]byte(k.Custom.Identity))
			}
		}
		err := json.NewEncoder(sum).Encode(outline(described))
		return fmt.Sprintf("%X", sum.Sum(nil)), err
	})
	d.json = sync.OnceValues(func() ([]byte, error) { return compress(d.encodeJSON) })
	d.protobuf = sync.OnceValues(func() ([]byte, error) { return compress(d.encodeProtobuf) })
	return d
}

// outline returns a description that lacks only its definitions.
func outline(described []*kinds.Kind) *spec.Swagger {
	return &spec.Swagger{SwaggerProps: spec.SwaggerProps{
		Swagger: "2.0",
		Info: &spec.Info{InfoProps: spec.InfoProps{
			Title: "Kubernetes", Version: "unversioned",
			Description: "The definitions are derived from the Kubernetes Authors' sources, under the Apache License, Version 2.0.",
		}},
		Paths: pathsOf(described),
	}}
}

func (d *document) encodeJSON() ([]byte, error) {
	description := outline(d.kinds)
	custom, err := customDefinitions(d.kinds, d.version.isV2)
	if err != nil {
		return nil, err
	}
	description.Definitions = custom
	var referred []string
	schemamutation.ReplaceReferences(func(ref *spec.Ref) *spec.Ref {
		name := path.Base(ref.String())
		if _, isCustom := custom[name]; ref.String() != "" && !isCustom {
			referred = append(referred, name)
		}
		return ref
	}, description)
	if description.Definitions, err = schemas.Definitions(referred...); err != nil {
		return nil, err
	}
	for name, definition := range custom {
		if _, builtIn := description.Definitions[name]; !builtIn {
			description.Definitions[name] = definition
		}
	}
	finished, err := d.version.finish(description)
	if err != nil {
		return nil, err
	}
	return json.Marshal(finished)
}

func (d *document) encodeProtobuf() ([]byte, error) {
	data, err := d.encodeJSON()
	if err != nil {
		return nil, err
	}
	message, err := d.version.parse(data)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}

// finishV2 swaps in the v2 forms and, as upstream does, leaves defaults out: v2 allows none beside a
// reference.
func finishV2(description *spec.Swagger) (any, error) {
	for name, definition := range description.Definitions {
		if form, ok := definition.Extensions[v2Form]; ok {
			data, err := json.Marshal(form)
			definition = spec.Schema{}
			if err := errors.Join(err, json.Unmarshal(data, &definition)); err != nil {
				return nil, fmt.Errorf("v2 form of %s: %w", name, err)
			}
		}
		for field, property := range definition.Properties {
			property.Default = nil
			definition.Properties[field] = property
		}
		description.Definitions[name] = definition
	}
	return description, nil
}

func finishV3(description *spec.Swagger) (any, error) {
	for _, definition := range description.Definitions {
		delete(definition.Extensions, v2Form)
	}
	return openapiconv.ConvertV2ToV3(description), nil
}

func compress(encode func() ([]byte, error)) ([]byte, error) {
	data, err := encode()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return bytes.Clone(out.Bytes()), err
}
