package main

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/crd/rules"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
)

const (
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetFormat    = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"widget-%d","labels":{"app":"web"}},
"spec":{"count":3,"image":"web:1","ports":[{"name":"http","port":80},{"name":"https","port":443}]}}`
	versionFormat = `{"name":%q,"served":true,"storage":%t,"subresources":{"status":{}},"schema":{"openAPIV3Schema":{"type":"object","properties":{
"spec":{"type":"object","x-kubernetes-validations":[{"rule":"self.%s <= 100"}],"properties":{%[3]q:{"type":"integer","default":1},"image":{"type":"string"},
"ports":{"type":"array","x-kubernetes-list-type":"map","x-kubernetes-list-map-keys":["name"],
"items":{"type":"object","required":["name"],"properties":{"name":{"type":"string"},"port":{"type":"integer","maximum":65535}}}}%s}},
"status":{"type":"object","properties":{"ready":{"type":"integer"}}}}}}}`
)

// definition returns one whose v2 has replicas where v1 has count. more adds properties to both.
func definition(kind, conversion, more string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"name":"%ss.example.com"},"spec":{"group":"example.com","scope":"Namespaced","names":{"plural":"%[1]ss","kind":%q},
"conversion":%s,"versions":[%s,%s]}}`, strings.ToLower(kind), kind, conversion, fmt.Sprintf(versionFormat, "v1", true, "count", more), fmt.Sprintf(versionFormat, "v2", false, "replicas", more))
}

// rename is a webhook that costs next to nothing, so that the servers are what is measured.
func rename(w http.ResponseWriter, r *http.Request) {
	var review convert.Review
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "no review", http.StatusBadRequest)
		return
	}
	pairs := []string{`"apiVersion":"example.com/v1"`, `"apiVersion":"example.com/v2"`, `"count":`, `"replicas":`}
	if review.Request.DesiredAPIVersion == "example.com/v1" {
		pairs = []string{pairs[1], pairs[0], pairs[3], pairs[2]}
	}
	objects, _ := json.Marshal(review.Request.Objects)
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"apiVersion":%q,"kind":"ConversionReview","response":{"uid":%q,"result":{"status":"Success"},"convertedObjects":%s}}`,
		review.APIVersion, review.Request.UID, strings.NewReplacer(pairs...).Replace(string(objects)))
}

// customLoad creates custom objects, and lists them in a version that is not stored.
var customLoad = load{name: "custom", isolated: true, run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	hook := httptest.NewTLSServer(http.HandlerFunc(rename))
	defer hook.Close()
	conversion, _ := json.Marshal(v1.CustomResourceConversion{Strategy: v1.WebhookConverter, Webhook: &v1.WebhookConversion{ConversionReviewVersions: []string{"v1"},
		ClientConfig: &v1.WebhookClientConfig{URL: &hook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})}}})
	if err := c.do(ctx, http.MethodPost, definitionsPath, definition("Widget", string(conversion), "")); err != nil {
		return nil, err
	}
	const path = "/apis/example.com/v1/namespaces/default/widgets"
	// Upstream holds creates back for a while after it has established a definition.
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		began := time.Now()
		return c.do(ctx, http.MethodPost, path+"?dryRun=All", fmt.Appendf(nil, widgetFormat, 0)) == nil && time.Since(began) < time.Second, nil
	}); err != nil {
		return nil, err
	}
	widgets := o.scaled(5000)
	creates, err := inParallel(ctx, widgets, func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPost, path, fmt.Appendf(nil, widgetFormat, i))
	})
	if err != nil {
		return nil, err
	}
	list, err := c.timeList(ctx, strings.Replace(path, "v1", "v2", 1), widgets, 9)
	return []figure{
		{name: fmt.Sprintf("Create %d custom objects", widgets), value: creates, unit: "/s", target: 3},
		milliseconds("List them again through a webhook", list, 10),
	}, err
}}

// conversionLoad times single conversions in this process.
var conversionLoad = load{name: "conversion", proaOnly: true, bare: true, run: func(ctx context.Context, _ *cluster, o options) (figures []figure, err error) {
	for _, way := range [][2]string{{"None", ""}, {"rules", "[{from: v1, to: v2, move: {spec.count: spec.replicas}, compute: {spec.image: self.spec.image.upperAscii()}}]"}} {
		d, widget := &apiextensions.Stored{}, []*custom.Object{{}}
		if err := errors.Join(json.Unmarshal(definition("Widget", "{}", ""), d), json.Unmarshal(fmt.Appendf(nil, widgetFormat, 0), widget[0])); err != nil {
			return nil, err
		}
		d.Annotations = map[string]string{rules.Annotation: way[1]}
		converter, err := convert.Local(d, custom.NewVersions(d, "Widget"))
		times := make([]time.Duration, o.scaled(20_000))
		for i := 0; err == nil && i < len(times); i++ {
			began := time.Now()
			_, err = converter(ctx, widget, "example.com/v2")
			times[i] = time.Since(began)
		}
		if err != nil {
			return nil, err
		}
		slices.Sort(times)
		figures = append(figures, milliseconds("Convert one object by "+way[0]+", 99th percentile", times[len(times)*99/100], 0))
	}
	return figures, nil
}}

// definitionsLoad restarts a server before and after it is given large definitions.
var definitionsLoad = load{name: "definitions", proaOnly: true, run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	var properties bytes.Buffer
	for i := range 1000 {
		fmt.Fprintf(&properties, `,"field%d":{"type":"string","maxLength":63,"description":"%d %s"}`, i, i, strings.Repeat("Words about this field. ", 6))
	}
	empty, err := c.restart(ctx)
	n := o.scaled(100)
	for i := 0; err == nil && i < n; i++ {
		err = c.do(ctx, http.MethodPost, definitionsPath, definition(fmt.Sprint("Large", i), `{"strategy":"None"}`, properties.String()))
	}
	if err != nil {
		return nil, err
	}
	full, err := c.restart(ctx)
	return []figure{
		milliseconds("Restart with no definitions", empty, 0),
		milliseconds(fmt.Sprintf("Restart with %d definitions of %d kB", n, 2*properties.Len()/1000), full, 0),
	}, err
}}
