// Command generate writes ../schemas.zip from the definitions that openapi-gen derives from the
// Kubernetes API's Go sources. It is a module of its own, so that proa links none of the generated
// Go. To move to a newer API, raise the versions in this folder's go.mod and run `go generate` in
// the folder above.
package main

//go:generate go tool openapi-gen --output-dir . --output-pkg github.com/proa-run/proa/internal/kinds/schemas/main --output-file zz_generated.go --report-filename /dev/null k8s.io/api/admissionregistration/v1 k8s.io/api/apps/v1 k8s.io/api/authentication/v1 k8s.io/api/authorization/v1 k8s.io/api/autoscaling/v1 k8s.io/api/autoscaling/v2 k8s.io/api/batch/v1 k8s.io/api/certificates/v1 k8s.io/api/coordination/v1 k8s.io/api/core/v1 k8s.io/api/discovery/v1 k8s.io/api/events/v1 k8s.io/api/flowcontrol/v1 k8s.io/api/networking/v1 k8s.io/api/node/v1 k8s.io/api/policy/v1 k8s.io/api/rbac/v1 k8s.io/api/resource/v1 k8s.io/api/scheduling/v1 k8s.io/api/scheduling/v1alpha3 k8s.io/api/storage/v1 k8s.io/api/storagemigration/v1 k8s.io/kube-aggregator/pkg/apis/apiregistration/v1 k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1 k8s.io/apimachinery/pkg/apis/meta/v1 k8s.io/apimachinery/pkg/api/resource k8s.io/apimachinery/pkg/runtime k8s.io/apimachinery/pkg/util/intstr
//go:generate go run .
//go:generate rm zz_generated.go

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/schemamutation"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const credit = "Derived from k8s.io/api, k8s.io/apimachinery, k8s.io/apiextensions-apiserver and k8s.io/kube-aggregator. " +
	"Copyright The Kubernetes Authors. Licensed under the Apache License, Version 2.0."

type definitions = map[string]common.OpenAPIDefinition

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if err := errors.Join(apiregistrationv1.AddToScheme(scheme.Scheme), apiextensionsv1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	defs := GetOpenAPIDefinitions(func(name string) spec.Ref { return spec.MustCreateRef("#/definitions/" + name) })
	files := map[string]any{}
	for name, gvks := range kindsByDefinition(defs) {
		mark(defs, name, gvks)
		// Types such as DeleteOptions are in every group, and are not objects.
		if _, isObject := defs[name].Schema.Properties["metadata"]; !isObject || len(gvks) > 1 {
			continue
		}
		if _, isList := defs[name].Schema.Properties["items"]; isList {
			continue
		}
		structures := map[string]*spec.Schema{}
		if err := collectStructures(defs, name, structures); err != nil {
			return err
		}
		files[path.Join("merge", gvks[0].GroupVersion().String(), gvks[0].Kind)] = structures
	}
	described := map[string]spec.Schema{}
	for name, def := range defs {
		described[name] = def.Schema
	}
	files["definitions"] = described
	return writeArchive("../schemas.zip", files)
}

// kindsByDefinition returns the kinds, at stable versions, that each definition stands for.
func kindsByDefinition(defs definitions) map[string][]schema.GroupVersionKind {
	stable := regexp.MustCompile(`^v\d+$`)
	all := slices.SortedFunc(maps.Keys(scheme.Scheme.AllKnownTypes()), func(a, b schema.GroupVersionKind) int {
		return strings.Compare(a.String(), b.String())
	})
	kinds := map[string][]schema.GroupVersionKind{}
	for _, gvk := range all {
		name, err := scheme.Scheme.ToOpenAPIDefinitionName(gvk)
		if _, defined := defs[name]; err == nil && defined && stable.MatchString(gvk.Version) {
			kinds[name] = append(kinds[name], gvk)
		}
	}
	return kinds
}

// mark adds the extension by which clients find the definition of a kind.
func mark(defs definitions, name string, gvks []schema.GroupVersionKind) {
	var marks []map[string]string
	for _, gvk := range gvks {
		marks = append(marks, map[string]string{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind})
	}
	def := defs[name]
	def.Schema.AddExtension("x-kubernetes-group-version-kind", marks)
	defs[name] = def
}

// collectStructures adds a definition and all that it refers to, without what merging does not read.
func collectStructures(defs definitions, name string, into map[string]*spec.Schema) error {
	if into[name] != nil {
		return nil
	}
	def, ok := defs[name]
	if !ok {
		return fmt.Errorf("%s has no definition: add its package to the openapi-gen line", name)
	}
	strip := schemamutation.Walker{
		RefCallback: schemamutation.RefCallbackNoop,
		SchemaCallback: func(s *spec.Schema) *spec.Schema {
			bare := *s
			bare.Description, bare.Enum, bare.Required = "", nil, nil
			bare.Extensions = maps.Clone(s.Extensions)
			delete(bare.Extensions, common.ExtensionV2Schema)
			return &bare
		},
	}
	into[name] = strip.WalkSchema(&def.Schema)
	for _, dependency := range def.Dependencies {
		if err := collectStructures(defs, dependency, into); err != nil {
			return err
		}
	}
	return nil
}

// writeArchive stores each value as JSON. The same values give the same bytes.
func writeArchive(file string, values map[string]any) error {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		w, err := archive.Create(name)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(w).Encode(values[name]); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.SetComment(credit), archive.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, out.Bytes(), 0o644)
}
