package evolve

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
)

// MigrationAnnotation holds a definition's last [record], so that a migration can be resumed or undone.
const MigrationAnnotation = "proa.run/migration"

const (
	writers = 16
	// rewriteAttempts bounds the races that one object may lose. Each means that someone else made progress.
	rewriteAttempts = 50
	// settleTime lets the writes end that a server of upstream's began in the former version.
	settleTime = 5 * time.Second
)

// ErrLossy says that the check before a migration failed.
var ErrLossy = errors.New("the conversion fails its check, so nothing was changed; mend it, or accept that with --allow-loss")

type record struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Since is a resourceVersion after which every write was stored in To.
	Since string `json:"since,omitempty"`
	// Undoes marks a rollback, which a second one resumes and does not undo.
	Undoes bool `json:"undoes,omitempty"`
}

// Migration says how to migrate.
type Migration struct {
	To                          string
	Rollback, DryRun, AllowLoss bool
	Check                       CheckOptions
	// Progress is told of each step.
	Progress func(format string, args ...any)
}

// Result is what a migration did.
type Result struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	DryRun bool    `json:"dryRun,omitempty"`
	Check  *Report `json:"check"`
	// Current objects needed no write, as someone had written them since the switch.
	Rewritten int `json:"rewritten"`
	Current   int `json:"current"`
	// Failed holds the server's refusal for each object that could not be rewritten.
	Failed map[string]string `json:"failed,omitempty"`
}

// Migrate makes a version the stored one, and rewrites every object in it. The result is not nil once the check has run.
func (s *Subject) Migrate(ctx context.Context, m Migration) (*Result, error) {
	plan, err := s.plan(m)
	if err != nil {
		return nil, err
	}
	m.Progress("Checking the conversion to %s.", plan.To)
	result := &Result{From: plan.From, To: plan.To, DryRun: m.DryRun, Failed: map[string]string{}}
	if result.Check, err = s.check(ctx, m.Check, func(p *Pair) bool { return p.To == plan.To }); err != nil {
		return nil, err
	}
	if len(result.Check.Findings) > 0 && !m.AllowLoss && !m.DryRun {
		return result, ErrLossy
	}
	if plan.Since == "" && !m.DryRun {
		m.Progress("Making %s the stored version.", plan.To)
		if err := s.switchTo(ctx, &plan); err != nil {
			return result, err
		}
	}
	if err := s.rewriteAll(ctx, m, plan, result); err != nil {
		return result, err
	}
	switch {
	case len(result.Failed) > 0:
		return result, fmt.Errorf("%d objects cannot be rewritten, so storedVersions is as it was; mend them, and run this again", len(result.Failed))
	case m.DryRun && len(result.Check.Findings) > 0 && !m.AllowLoss:
		return result, ErrLossy
	case m.DryRun:
		return result, nil
	}
	// The server refuses this if someone has made another version the stored one meanwhile.
	return result, s.patch(ctx, "status", []operation{s.stillRecords(plan), {"replace", "/status/storedVersions", []string{plan.To}}})
}

func (s *Subject) plan(m Migration) (record, error) {
	var last record
	known := json.Unmarshal([]byte(s.Annotations[MigrationAnnotation]), &last) == nil && last.To == s.StorageVersion()
	plan := record{From: s.StorageVersion(), To: m.To, Undoes: m.Rollback}
	switch {
	case m.Rollback && !known:
		return plan, fmt.Errorf("no migration of %s to %s is on record; name the version with --to", s.Name, plan.From)
	case m.Rollback && last.Undoes:
		plan = last
	case m.Rollback:
		plan.To = last.From
	case known && last.To == m.To:
		plan = last
	}
	// A finished migration vouches for nothing: the stored version may have been changed and changed back.
	if len(s.Status.StoredVersions) == 1 {
		plan.Since = ""
	}
	if !slices.ContainsFunc(s.Spec.Versions, func(v apiextensions.Version) bool { return v.Name == plan.To && v.Served }) {
		return plan, fmt.Errorf("%s serves no version %q", s.Name, plan.To)
	}
	return plan, nil
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

const recordPath = "/metadata/annotations/proa.run~1migration"

func (r record) String() string {
	text, _ := json.Marshal(r)
	return string(text)
}

// stillRecords keeps two migrations from running into each other.
func (*Subject) stillRecords(plan record) operation {
	return operation{"test", recordPath, plan.String()}
}

func (s *Subject) patch(ctx context.Context, subresource string, operations []operation) error {
	body, err := json.Marshal(operations)
	if err == nil {
		err = send(ctx, s.api.Patch(types.JSONPatchType).AbsPath(definitionsPath, s.Name, subresource).Body(body), nil)
	}
	if err != nil {
		return fmt.Errorf("cannot change %s; if someone else has changed it meanwhile, run this again: %w", s.Name, err)
	}
	return nil
}

// switchTo changes the stored version, and notes from when on that holds.
func (s *Subject) switchTo(ctx context.Context, plan *record) error {
	operations := []operation{{"test", "/metadata/generation", s.Generation}}
	if s.Annotations == nil {
		operations = append(operations, operation{"add", "/metadata/annotations", map[string]string{}})
	}
	for i, version := range s.Spec.Versions {
		operations = append(operations, operation{"add", fmt.Sprintf("/spec/versions/%d/storage", i), version.Name == plan.To})
	}
	if err := s.patch(ctx, "", append(operations, operation{"add", recordPath, plan.String()})); err != nil {
		return err
	}
	// proa stores nothing in the former version once the change is made. Upstream's servers each learn of it a moment later.
	if isProa, err := s.isProa(ctx); err != nil {
		return err
	} else if !isProa {
		if err := s.awaitStorage(ctx, plan.To); err != nil {
			return err
		}
	}
	var now page
	if err := send(ctx, s.objects(s.api.Get(), plan.To, &custom.Object{}).Param("limit", "1"), &now); err != nil {
		return err
	}
	before := s.stillRecords(*plan)
	plan.Since = now.Metadata.ResourceVersion
	return s.patch(ctx, "", []operation{before, {"replace", recordPath, plan.String()}})
}

func (s *Subject) awaitStorage(ctx context.Context, version string) error {
	hash := sha256.Sum256([]byte(s.apiVersion(version) + "/" + s.Spec.Names.Kind))
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var list metav1.APIResourceList
		err := send(ctx, s.api.Get().AbsPath("/apis", s.apiVersion(version)), &list)
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
			return r.Name == s.Spec.Names.Plural && r.StorageVersionHash == base64.StdEncoding.EncodeToString(hash[:8])
		}), err
	})
	if err != nil {
		return fmt.Errorf("the server does not show %s as the stored version: %w", version, err)
	}
	select {
	case <-time.After(settleTime):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// objects addresses an object or, without a name, all of them.
func (s *Subject) objects(request *rest.Request, version string, o *custom.Object) *rest.Request {
	scope := ""
	if o.Namespace != "" {
		scope = "namespaces/" + o.Namespace
	}
	return request.AbsPath("/apis", s.apiVersion(version), scope, s.Spec.Names.Plural, o.Name)
}

func (s *Subject) rewriteAll(ctx context.Context, m Migration, plan record, result *Result) error {
	var mu sync.Mutex
	return s.pages(ctx, plan.To, func(p page) (bool, error) {
		var group errgroup.Group
		group.SetLimit(writers)
		for _, o := range p.Items {
			group.Go(func() error {
				written, err := s.rewrite(ctx, o, plan, m.DryRun)
				mu.Lock()
				defer mu.Unlock()
				switch {
				case err != nil && !errors.As(err, new(*apierrors.StatusError)):
					return err
				case err != nil:
					result.Failed[nameOf(o)] = err.Error()
				case written:
					result.Rewritten++
				default:
					result.Current++
				}
				return nil
			})
		}
		err := group.Wait()
		done := result.Rewritten + result.Current + len(result.Failed)
		m.Progress("%d of %d objects", done, int64(done)+ptr.Deref(p.Metadata.RemainingItemCount, 0))
		return true, err
	})
}

// rewrite writes an object back as it is, at the resourceVersion that was read, so it can undo nobody's write.
func (s *Subject) rewrite(ctx context.Context, o *custom.Object, plan record, dryRun bool) (written bool, err error) {
	for range rewriteAttempts {
		repaired, err := s.repairOwners(ctx, o)
		if order, unordered := resourceversion.CompareResourceVersion(o.ResourceVersion, plan.Since); err != nil || !repaired && unordered == nil && order > 0 {
			return false, err
		}
		body, err := o.MarshalJSON()
		if err != nil {
			return false, err
		}
		request := s.objects(s.api.Put(), plan.To, o).Param("fieldManager", "proa-migrate").SetHeader("Content-Type", "application/json").Body(body)
		if dryRun {
			request = request.Param("dryRun", metav1.DryRunAll)
		}
		if err = send(ctx, request, nil); apierrors.IsConflict(err) {
			if err = send(ctx, s.objects(s.api.Get(), plan.To, o), o); err == nil {
				continue
			}
		}
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	}
	return false, apierrors.NewConflict(schema.GroupResource{Resource: s.Name}, o.Name, errors.New("it changes faster than it can be rewritten"))
}

// Text words a result.
func (r *Result) Text(all bool) string {
	text, verb := r.Check.Text(all), "were"
	if r.DryRun {
		verb = "would be"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Failed)) {
		text += fmt.Sprintf("Cannot rewrite %s: %q\n", name, r.Failed[name])
	}
	return text + fmt.Sprintf("%d objects %s rewritten in %s, and %d needed no write.\n", r.Rewritten, verb, r.To, r.Current)
}
