// Package kinds says what a kind of object is: its names, defaults, validation, columns and
// subresources, as one value with no I/O. The folders below hold the built-in kinds, one folder
// an API group and one file a kind; the registry gives each of them the same verbs.
package kinds

import (
	"context"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/store"
)

// Object is any API object that has metadata.
type Object = store.Object

// Kind is one kind at one version. [Define] makes it from typed rules.
type Kind struct {
	Names
	Rules[Object]
	// New returns an empty object of the kind.
	New func() Object
	// View is set if the kind has no storage of its own, but shows another kind's objects.
	View *View
	// Custom is set for a version of a custom resource.
	Custom *Custom
}

// Names is how the API addresses a kind.
type Names struct {
	GroupVersion schema.GroupVersion
	Kind         string
	Plural       string
	ShortNames   []string
	Categories   []string
	Namespaced   bool
}

// GroupVersionKind returns the kind's full name.
func (n Names) GroupVersionKind() schema.GroupVersionKind { return n.GroupVersion.WithKind(n.Kind) }

// Resource returns the full name of the kind's collection.
func (n Names) Resource() schema.GroupVersionResource { return n.GroupVersion.WithResource(n.Plural) }

// Singular returns the name that kubectl accepts beside the plural.
func (n Names) Singular() string { return strings.ToLower(n.Kind) }

// Rules is how objects of type T behave. Every rule is optional. Where a function takes old, it is
// nil on create, and otherwise shared: read it, alias it, but never change it.
//
// A write runs Default, admission, Default again, Prepare, Allocate, Generation, Validate and
// Warn. The registry itself handles metadata (it validates names, labels, annotations, owners and
// finalizers, and what may change in them) and, for a kind with Status, separates the two halves.
type Rules[T Object] struct {
	Traits

	// Default fills in what the user left out. It must be idempotent.
	Default func(obj T)
	// Requester records in a new object who created it, before Prepare.
	Requester func(obj T, user authenticationv1.UserInfo)
	// Prepare sets what the server decides, such as a new pod's phase.
	Prepare func(obj, old T)
	// Generation reports whether an update raises metadata.generation, which then starts at 1.
	// It is usually [SpecChanged]. Without it, objects have no generation.
	Generation func(obj, old T) bool
	// Validate checks all but the metadata and, on update, what may change.
	Validate func(obj, old T) field.ErrorList
	// Warn returns Warning headers for a valid write: deprecations, and fields not acted on.
	Warn func(obj, old T) []string

	// Claims lists what the object holds alone, such as "ip/10.96.0.7". The store takes and
	// releases claims in the object's own transaction, so none is held twice or leaked.
	Claims func(obj T) []string
	// Allocate gives obj the claims that it lacks, and refuses (with an API error) those that it
	// asks for but are taken. taken is also true for old's own claims. A write that loses a race
	// for a claim starts again.
	Allocate func(obj, old T, taken func(claim string) bool) error

	// Permanent says why an object may not be deleted, if it may not.
	Permanent func(obj T) string
	// GracePeriod returns the seconds for which a deleted object lingers, given what the request
	// asked for (nil if nothing). Without it, deletion is immediate.
	GracePeriod func(obj T, requested *int64) int64
	// Held reports whether something beside metadata.finalizers keeps a deleted object.
	Held func(obj T) bool
	// Terminate adjusts an object whose deletionTimestamp has just been set.
	Terminate func(obj T)

	// Status, if set, serves the status subresource. A create then drops the status, and an update
	// keeps the old one, both before Prepare. A write to the subresource keeps every old top-level
	// field but metadata and status, before the Part's own Prepare.
	Status *Part[T]
	// Parts are further subresources that take the whole object and change one part of it.
	Parts []Part[T]
	// Scale, if set, serves the scale subresource.
	Scale *Scale[T]

	// Fields are the selectable fields beside metadata.name and metadata.namespace.
	Fields map[string]func(obj T) string
	// Columns are the table's columns, all of them. Without any, it shows name and creation time.
	Columns []Column[T]
	// RowConditions tell a table's reader something of a whole row, such as that it is finished.
	RowConditions func(obj T) []metav1.TableRowCondition
}

// Traits are the rules that do not depend on an object's type.
type Traits struct {
	// ValidName checks metadata.name and generateName. The default is a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc
	// CreateOnUpdate lets a PUT create an object that does not exist.
	CreateOnUpdate bool
	// UpdateNeedsVersion refuses a PUT that states no resourceVersion.
	UpdateNeedsVersion bool
	// StatusOnCreate keeps the status that a new object comes with.
	StatusOnCreate bool
	// DeleteReturnsObject answers a completed delete with the object, not with a Status.
	DeleteReturnsObject bool
	// OrphanByDefault leaves dependents alone when a delete names no propagation policy.
	OrphanByDefault bool
	// NoDeleteCollection takes the deletecollection verb away.
	NoDeleteCollection bool
	// AnyFinalizer lets a finalizer's name have no domain.
	AnyFinalizer bool
	// Question marks a kind that is posted and answered but never stored, such as a TokenReview.
	// Only Default and Validate apply to it, and its metadata is not checked.
	Question bool
}

// Part is a subresource that takes the whole object and changes one part of it. The kind's
// Default and Generation apply to it; its Prepare, Validate and Warn do not.
type Part[T Object] struct {
	// Name is the subresource. It may be left out for Rules.Status.
	Name string
	// Prepare undoes in obj every change that the subresource does not cover.
	Prepare  func(obj, old T)
	Validate func(obj, old T) field.ErrorList
	Warn     func(obj, old T) []string
	// Covers lists the dotted paths, such as "spec.finalizers", that a writer comes to own in
	// managedFields. It may be left out for Rules.Status.
	Covers []string
	// Resets lists dotted paths in the metadata that Prepare of Rules.Status puts back, so that
	// nobody comes to own them.
	Resets []string
	// UpdateOnly takes the get and patch verbs away.
	UpdateOnly bool
}

// Scale maps an object to and from its scale subresource.
type Scale[T Object] struct {
	// Get returns the wanted and the observed replicas, and the selector as text.
	Get func(obj T) (wanted, observed int32, selector string)
	Set func(obj T, wanted int32)
}

// View serves the objects of another kind in this kind's form. A request runs wholly in the form
// that it came in, under that form's Rules, and is converted only to be stored. Both functions
// work on a batch, may fail, and must not change what they are given. They return new objects,
// which may alias the insides of their sources.
type View struct {
	// Of is the kind that is stored.
	Of         schema.GroupVersionResource
	ToStored   func(ctx context.Context, objects []Object) ([]Object, error)
	FromStored func(ctx context.Context, objects []Object) ([]Object, error)
	// Show, if set, is FromStored for the cache's entries. They never change, so it may remember its
	// results, or return an entry as it is. It may also have a warning for the reader.
	Show func(ctx context.Context, entries []*store.Entry) (shown []*store.Entry, warning string, err error)
	// NewStored is set if Of is the kind itself, and the cache holds its objects as another type.
	NewStored func() Object
}

// Verbs returns the verbs that the kind serves, as discovery lists them.
func (k *Kind) Verbs() []string {
	switch {
	case k.Question:
		return []string{"create"}
	case k.NoDeleteCollection:
		return []string{"create", "delete", "get", "list", "patch", "update", "watch"}
	default:
		return []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	}
}
