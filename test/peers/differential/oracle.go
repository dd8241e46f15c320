package differential

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/proa-run/proa/test/upstream"
)

// Oracle gives upstream's answers. It starts upstream only when its cache lacks one.
type Oracle struct {
	// Dir is an empty directory for upstream's data.
	Dir string
	// Cache is the directory that keeps answers. Empty it after changing how answers are masked.
	Cache string

	cluster *upstream.Cluster
	server  *Server
}

// Close stops upstream, if it was started.
func (o *Oracle) Close() {
	if o.cluster != nil {
		o.cluster.Stop()
	}
}

func (o *Oracle) start(ctx context.Context) (err error) {
	if o.cluster != nil {
		return nil
	}
	if o.cluster, err = upstream.Start(ctx, o.Dir, upstream.Options{}); err != nil {
		return err
	}
	if o.server, err = Connect(ctx, o.cluster.RESTConfig()); err != nil {
		return err
	}
	return o.server.awaitAdmission(ctx)
}

func (o *Oracle) file(name string) string {
	return filepath.Join(o.Cache, upstream.Version, name+".json.gz")
}

// Describe returns upstream's schema and discovery. Call it before Ask, which stores an APIService.
func (o *Oracle) Describe(ctx context.Context) (d Description, err error) {
	file := o.file("description")
	if err := readCompressed(file, &d); !errors.Is(err, fs.ErrNotExist) {
		return d, err
	}
	if err := o.start(ctx); err != nil {
		return d, err
	}
	code, body, err := o.server.send(ctx, http.MethodGet, "/openapi/v2", jsonType, nil)
	if err != nil {
		return d, err
	}
	if code != http.StatusOK {
		return d, fmt.Errorf("upstream's /openapi/v2: %d %s", code, body)
	}
	if d.Schema, err = parseSchema(body); err != nil {
		return d, err
	}
	if d.Discovery, err = Discover(o.cluster.RESTConfig()); err != nil {
		return d, err
	}
	return d, writeCompressed(file, d)
}

// Ask returns upstream's answers to cases of a seed. It can be called once for each seed.
func (o *Oracle) Ask(ctx context.Context, schema Schema, seed *Seed, cases []Case) ([]Answer, error) {
	file := o.file(seed.ID() + "-" + seed.digest())
	var kept Recording
	if err := readCompressed(file, &kept); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	known := map[Case]Answer{}
	for i, c := range kept.Cases {
		known[c] = kept.Answers[i]
	}
	missing := slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { _, ok := known[c]; return ok })
	if len(missing) > 0 {
		if err := o.start(ctx); err != nil {
			return nil, err
		}
		fresh, err := o.server.Ask(ctx, schema, seed, missing)
		if err != nil {
			return nil, err
		}
		for i, c := range missing {
			known[c] = fresh[i]
		}
		if err := writeCompressed(file, Recording{Cases: append(kept.Cases, missing...), Answers: append(kept.Answers, fresh...)}); err != nil {
			return nil, err
		}
	}
	answers := make([]Answer, len(cases))
	for i, c := range cases {
		answers[i] = known[c]
	}
	return answers, nil
}
