package differential

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/sync/errgroup"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	forReal   = "?fieldManager=differential"
	dryRun    = forReal + "&dryRun=All"
	jsonType  = "application/json"
	tableType = "application/json;as=Table;g=meta.k8s.io;v=v1"
)

// Server is a fresh cluster with no controllers, which holds the fixtures.
type Server struct {
	client *http.Client
	host   string
}

// Connect stores the fixtures in a fresh cluster.
func Connect(ctx context.Context, config *rest.Config) (*Server, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	s := &Server{client: client, host: config.Host}
	fixtures, err := load(fixturesFile)
	if err != nil {
		return nil, err
	}
	for _, fixture := range fixtures {
		code, body, err := s.send(ctx, http.MethodPost, fixture.collectionPath(), jsonType, fixture.json)
		if err != nil {
			return nil, err
		}
		if code != http.StatusCreated && code != http.StatusConflict {
			return nil, fmt.Errorf("create the fixture %s: %d %s", fixture.ID(), code, body)
		}
	}
	return s, nil
}

// awaitAdmission waits until upstream's admission, which reads from caches, knows the last of the
// classes among the fixtures.
func (s *Server) awaitAdmission(ctx context.Context) error {
	claim := []byte(`{"metadata":{"name":"probe"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1"}}}}`)
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, false, func(ctx context.Context) (bool, error) {
		_, body, err := s.send(ctx, http.MethodPost, "/api/v1/namespaces/seeds/persistentvolumeclaims"+dryRun, jsonType, claim)
		return bytes.Contains(body, []byte(`"usual"`)), err
	})
}

// Ask answers cases of one seed. The creates go first; then the seed is stored for the others. So it
// can be called once for each seed.
func (s *Server) Ask(ctx context.Context, schema Schema, seed *Seed, cases []Case) ([]Answer, error) {
	answers := make([]Answer, len(cases))
	each := func(creates bool, answer func(Case) (Answer, error)) error {
		var group errgroup.Group
		group.SetLimit(4)
		for i, c := range cases {
			if (c.Verb == verbCreate) == creates {
				group.Go(func() (err error) { answers[i], err = answer(c); return err })
			}
		}
		return group.Wait()
	}
	ask := func(c Case) (Answer, error) { return s.answer(ctx, schema, seed, c) }
	if err := each(true, ask); err != nil || seed.isReview() {
		return answers, err
	}
	if problem := s.store(ctx, seed); problem != nil {
		ask = func(Case) (Answer, error) {
			return Answer{Code: http.StatusFailedDependency, Reason: "SeedNotStored", Messages: map[string]string{"": problem.Error()}}, nil
		}
	}
	return answers, each(false, ask)
}

// store creates the seed, and writes its status.
func (s *Server) store(ctx context.Context, seed *Seed) error {
	steps := []Case{{Verb: verbCreate}}
	if seed.Object["status"] != nil {
		steps = append(steps, Case{Verb: "status"})
	}
	for _, step := range steps {
		code, body, err := s.perform(ctx, seed, step, forReal)
		if err != nil {
			return err
		}
		if a := refusal(code, body); !a.accepted() {
			return fmt.Errorf("%s: %d %s", step, code, a.Messages[""])
		}
	}
	return nil
}

func (s *Server) answer(ctx context.Context, schema Schema, seed *Seed, c Case) (Answer, error) {
	code, body, err := s.perform(ctx, seed, c, dryRun)
	switch {
	case errors.As(err, &http2.StreamError{}):
		return Answer{Reason: "the request's handler panicked"}, nil
	case err != nil:
		return Answer{}, fmt.Errorf("%s, %s: %w", seed.ID(), c, err)
	case code == 0:
		return Answer{Reason: "the stored seed lacks the field to change"}, nil
	case code/100 == 2:
		return schema.acceptance(seed, c, code, body)
	default:
		return refusal(code, body), nil
	}
}

// perform sends a case's request. The code is 0 if the case's change does not fit.
func (s *Server) perform(ctx context.Context, seed *Seed, c Case, query string) (code int, body []byte, err error) {
	switch c.Verb {
	case verbTable:
		return s.send(ctx, http.MethodGet, seed.objectPath(), tableType, nil)
	case verbDelete:
		return s.send(ctx, http.MethodDelete, seed.objectPath()+"?dryRun=All", jsonType, nil)
	case verbCreate:
		fresh := seed.DeepCopy()
		unstructured.RemoveNestedField(fresh.Object, "spec", "ephemeralContainers")
		return s.sendChanged(ctx, http.MethodPost, seed.collectionPath()+query, fresh, c)
	}
	// Upstream's API server writes a few kinds' status itself, so an update can lose a race.
	for range 3 {
		if code, body, err = s.update(ctx, seed, c, query); code != http.StatusConflict {
			break
		}
	}
	return code, body, err
}

// update reads the stored object, and puts it back changed.
func (s *Server) update(ctx context.Context, seed *Seed, c Case, query string) (int, []byte, error) {
	from, to := seed.objectPath(), seed.objectPath()
	if c.Verb != verbUpdate {
		to += "/" + c.Verb
	}
	if c.Verb == "scale" {
		from = to
	}
	code, body, err := s.send(ctx, http.MethodGet, from, jsonType, nil)
	if err != nil || code != http.StatusOK {
		return code, body, err
	}
	stored := &unstructured.Unstructured{}
	if err := stored.UnmarshalJSON(body); err != nil {
		return 0, nil, err
	}
	for _, sub := range subresources {
		if sub.name == c.Verb && sub.carries != nil {
			carried, _, _ := unstructured.NestedFieldNoCopy(seed.Object, sub.carries...)
			if err := unstructured.SetNestedField(stored.Object, carried, sub.carries...); err != nil {
				return 0, nil, err
			}
		}
	}
	return s.sendChanged(ctx, http.MethodPut, to+query, stored, c)
}

func (s *Server) sendChanged(ctx context.Context, method, path string, obj *unstructured.Unstructured, c Case) (int, []byte, error) {
	body, err := json.Marshal(obj.Object)
	if err != nil {
		return 0, nil, err
	}
	if c.Op != "" {
		patch, err := jsonpatch.DecodePatch(fmt.Appendf(nil, `[{"op":%q,"path":%q,"value":%s}]`, c.Op, c.Path, cmp.Or(c.Value, "null")))
		if err != nil {
			return 0, nil, err
		}
		if body, _ = patch.Apply(body); body == nil {
			return 0, nil, nil
		}
	}
	return s.send(ctx, method, path, jsonType, body)
}

func (s *Server) send(ctx context.Context, method, path, accept string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.host+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", jsonType)
	request.Header.Set("Accept", accept)
	response, err := s.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}
