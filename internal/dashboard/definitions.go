package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/crd/rules"
	"github.com/proa-run/proa/internal/explain/diagnose"
)

type definitionRow struct {
	diagnose.Ref
	Versions []versionRow `json:"versions"`
	// Conversion is None, Webhook or Rules.
	Conversion string `json:"conversion"`
	Health     health `json:"health"`
	Status     string `json:"status"`

	resource schema.GroupResource
}

type versionRow struct {
	Name       string `json:"name"`
	Served     bool   `json:"served"`
	Storage    bool   `json:"storage"`
	Deprecated bool   `json:"deprecated"`
	// Stored says that objects may still lie in this version.
	Stored bool `json:"stored"`
}

func (d *definitionRow) words() string { return d.Name + " " + d.Conversion }
func (d *definitionRow) unwell() bool  { return d.Health.unwell() }

func (s *Server) definitions(ctx context.Context, query url.Values) (any, error) {
	var left unread
	var rows []*definitionRow
	var trials errgroup.Group
	trials.SetLimit(8)
	for _, obj := range s.list(ctx, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), false, &left) {
		row := rowOfDefinition(obj.(*unstructured.Unstructured))
		if rows = append(rows, row); row.Conversion != string(apiextensionsv1.NoneConverter) {
			trials.Go(func() error { s.tryConversion(ctx, row); return nil })
		}
	}
	err := trials.Wait()
	return tabulate(rows, query, left), err
}

func rowOfDefinition(obj *unstructured.Unstructured) *definitionRow {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(obj.Object, path...)
		return value
	}
	row := &definitionRow{
		Ref: diagnose.RefOf(obj), Conversion: cmp.Or(text("spec", "conversion", "strategy"), "None"), Health: well, Status: "Needs no conversion",
		resource: schema.GroupResource{Group: text("spec", "group"), Resource: text("spec", "names", "plural")},
	}
	if text("metadata", "annotations", rules.Annotation) != "" {
		row.Conversion = "Rules"
	}
	stored, _, _ := unstructured.NestedStringSlice(obj.Object, "status", "storedVersions")
	listed, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "versions")
	versions, _ := listed.([]any)
	for _, item := range versions {
		v, _ := item.(map[string]any)
		name, _ := v["name"].(string)
		row.Versions = append(row.Versions, versionRow{name, v["served"] == true, v["storage"] == true, v["deprecated"] == true, slices.Contains(stored, name)})
	}
	return row
}

// tryConversion reads one object in each version, which any cluster allows, and which proves more than a metric.
func (s *Server) tryConversion(ctx context.Context, row *definitionRow) {
	for _, v := range row.Versions {
		if !v.Served {
			continue
		}
		switch found, err := s.reader.Sample(ctx, row.resource.WithVersion(v.Name)); {
		case apierrors.IsForbidden(err):
			row.Health, row.Status = done, "Not tried: you may not list its objects"
		case err != nil:
			row.Health, row.Status = unwell, "Reading "+v.Name+" fails: "+err.Error()
			return
		case found:
			row.Health, row.Status = well, "An object reads in every version"
		default:
			row.Health, row.Status = done, "No object to try"
		}
	}
}
