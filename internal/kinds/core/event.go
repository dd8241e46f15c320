package core

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Event reports something that happened to an object. The events.k8s.io group serves the same
// objects under stricter rules.
func Event() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Event", Plural: "events", ShortNames: []string{"ev"}, Namespaced: true,
	}, kinds.Rules[*corev1.Event]{
		Traits: kinds.Traits{ValidName: check.NameIsPathSegment, CreateOnUpdate: true, AnyFinalizer: true},
		Validate: check.Rule(func(root check.Field, e, _ *corev1.Event) {
			ValidateEvent(root, e, "reportingComponent")
		}),
		Fields: map[string]func(*corev1.Event) string{
			"involvedObject.apiVersion":      func(e *corev1.Event) string { return e.InvolvedObject.APIVersion },
			"involvedObject.fieldPath":       func(e *corev1.Event) string { return e.InvolvedObject.FieldPath },
			"involvedObject.kind":            func(e *corev1.Event) string { return e.InvolvedObject.Kind },
			"involvedObject.name":            func(e *corev1.Event) string { return e.InvolvedObject.Name },
			"involvedObject.namespace":       func(e *corev1.Event) string { return e.InvolvedObject.Namespace },
			"involvedObject.resourceVersion": func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion },
			"involvedObject.uid":             func(e *corev1.Event) string { return string(e.InvolvedObject.UID) },
			"reason":                         func(e *corev1.Event) string { return e.Reason },
			"reportingComponent":             func(e *corev1.Event) string { return e.ReportingController },
			"source":                         eventComponent,
			"type":                           func(e *corev1.Event) string { return e.Type },
		},
		Columns: EventColumns(),
	})
}

// ValidateEvent checks what holds for an Event in both of its groups, which differ in the name of
// the reporter's field. An Event with an eventTime is of the newer style, and must say more.
func ValidateEvent(root check.Field, e *corev1.Event, reporterField string) {
	validateEventNamespace(root.Child("involvedObject", "namespace"), e)
	if e.EventTime.IsZero() {
		return
	}
	check.Required(root.Child(reporterField), e.ReportingController)
	check.QualifiedName(root.Child(reporterField), e.ReportingController)
	short := func(at check.Field, text string, limit int) {
		if len(text) > limit {
			at.Invalid(field.OmitValueType{}, "has %d bytes, and may have %d", len(text), limit)
		}
	}
	for _, f := range [...]struct{ name, text string }{
		{"reportingInstance", e.ReportingInstance}, {"action", e.Action}, {"reason", e.Reason},
	} {
		check.Required(root.Child(f.name), f.text)
		short(root.Child(f.name), f.text, 128)
	}
	short(root.Child("message"), e.Message, 1024)
}

func validateEventNamespace(at check.Field, e *corev1.Event) {
	about, newStyle := e.InvolvedObject.Namespace, !e.EventTime.IsZero()
	switch {
	case about != "":
		if !newStyle && about != e.Namespace {
			at.Invalid(about, "the Event is in %q, and belongs in the namespace of its object", e.Namespace)
		}
	case e.Namespace != metav1.NamespaceDefault && (!newStyle || e.Namespace != metav1.NamespaceSystem):
		at.Invalid(about, `the Event is in %q, but one about an object without a namespace belongs in "default"`, e.Namespace)
	}
}

// EventColumns returns the table of Events, which is the same in both of their groups.
func EventColumns() []kinds.Column[*corev1.Event] {
	since := func(name, description string, when func(*corev1.Event) metav1.Time) kinds.Column[*corev1.Event] {
		return kinds.Column[*corev1.Event]{Name: name, Description: description,
			Cell: func(e *corev1.Event, now time.Time) any { return kinds.Since(when(e), now) }}
	}
	return []kinds.Column[*corev1.Event]{
		since("Last Seen", "The time since it last happened.", eventLastSeen),
		kinds.Text("Type", "Normal or Warning.", func(e *corev1.Event) string { return e.Type }),
		kinds.Text("Reason", "What happened, in a word.", func(e *corev1.Event) string { return e.Reason }),
		kinds.Text("Object", "What it happened to.", eventObject),
		kinds.Text("Subobject", "The part of the object.", func(e *corev1.Event) string { return e.InvolvedObject.FieldPath }).OnlyWide(),
		kinds.Text("Source", "Who reported it.", eventSource).OnlyWide(),
		kinds.Text("Message", "What happened.", func(e *corev1.Event) string { return strings.TrimSpace(e.Message) }),
		since("First Seen", "The time since it first happened.", eventFirstSeen).OnlyWide(),
		cell.CountAsString("Count", "How often it happened.", eventCount).OnlyWide(),
		kinds.NameColumn[*corev1.Event]().OnlyWide(),
	}
}

func eventFirstSeen(e *corev1.Event) metav1.Time {
	if e.FirstTimestamp.IsZero() {
		return metav1.Time(e.EventTime)
	}
	return e.FirstTimestamp
}

func eventLastSeen(e *corev1.Event) metav1.Time {
	switch {
	case e.Series != nil:
		return metav1.Time(e.Series.LastObservedTime)
	case e.LastTimestamp.IsZero():
		return eventFirstSeen(e)
	default:
		return e.LastTimestamp
	}
}

func eventCount(e *corev1.Event) int {
	if e.Series != nil {
		return int(e.Series.Count)
	}
	return int(cmp.Or(e.Count, 1))
}

func eventObject(e *corev1.Event) string {
	kind := strings.ToLower(e.InvolvedObject.Kind)
	if e.InvolvedObject.Name == "" {
		return kind
	}
	return kind + "/" + e.InvolvedObject.Name
}

func eventComponent(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) }

func eventSource(e *corev1.Event) string {
	if instance := cmp.Or(e.Source.Host, e.ReportingInstance); instance != "" {
		return eventComponent(e) + ", " + instance
	}
	return eventComponent(e)
}
