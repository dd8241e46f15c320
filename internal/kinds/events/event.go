// Package events holds the events.k8s.io group, which is a view of the core group's Events.
package events

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/core"
)

// Event is a core Event under newer field names and stricter rules.
func Event() *kinds.Kind {
	return kinds.DefineView(kinds.Names{
		GroupVersion: eventsv1.SchemeGroupVersion, Kind: "Event", Plural: "events", ShortNames: []string{"ev"}, Namespaced: true,
	}, kinds.Rules[*eventsv1.Event]{
		Traits:   kinds.Traits{CreateOnUpdate: true},
		Validate: check.Rule(validate),
		Fields: map[string]func(*eventsv1.Event) string{
			"reason":                    func(e *eventsv1.Event) string { return e.Reason },
			"regarding.apiVersion":      func(e *eventsv1.Event) string { return e.Regarding.APIVersion },
			"regarding.fieldPath":       func(e *eventsv1.Event) string { return e.Regarding.FieldPath },
			"regarding.kind":            func(e *eventsv1.Event) string { return e.Regarding.Kind },
			"regarding.name":            func(e *eventsv1.Event) string { return e.Regarding.Name },
			"regarding.namespace":       func(e *eventsv1.Event) string { return e.Regarding.Namespace },
			"regarding.resourceVersion": func(e *eventsv1.Event) string { return e.Regarding.ResourceVersion },
			"regarding.uid":             func(e *eventsv1.Event) string { return string(e.Regarding.UID) },
			"reportingController":       func(e *eventsv1.Event) string { return e.ReportingController },
			"type":                      func(e *eventsv1.Event) string { return e.Type },
		},
		Columns: cell.Through(toCore, core.EventColumns()),
	}, corev1.SchemeGroupVersion.WithResource("events"), toCore, fromCore)
}

// validate reports faults under the core group's field names, as upstream does.
func validate(root check.Field, e, old *eventsv1.Event) {
	core.ValidateEvent(root, toCore(e), "reportingController")
	if series := e.Series; series != nil && (old == nil || !check.Same(series, old.Series)) {
		check.AtLeast(root.Child("series", "count"), series.Count, 2)
		check.Required(root.Child("series", "lastObservedTime"), !series.LastObservedTime.IsZero())
	}
	if old == nil {
		validateNew(root, e)
	} else {
		validateOnlySeriesChanged(root, e, old)
	}
}

func validateNew(root check.Field, e *eventsv1.Event) {
	check.Required(root.Child("eventTime"), !e.EventTime.IsZero())
	if e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		root.Child("type").Invalid(e.Type, "must be Normal or Warning")
	}
	deprecated := func(name string, set bool, successor string) {
		if set {
			root.Child(name).Invalid(field.OmitValueType{}, "is deprecated; set %s in a new Event", successor)
		}
	}
	deprecated("firstTimestamp", !e.DeprecatedFirstTimestamp.IsZero(), "eventTime")
	deprecated("lastTimestamp", !e.DeprecatedLastTimestamp.IsZero(), "series.lastObservedTime")
	deprecated("count", e.DeprecatedCount != 0, "series.count")
	deprecated("source", e.DeprecatedSource != corev1.EventSource{}, "reportingController")
}

func validateOnlySeriesChanged(root check.Field, e, old *eventsv1.Event) {
	check.Immutable(root.Child("involvedObject"), e.Regarding, old.Regarding)
	check.Immutable(root.Child("related"), e.Related, old.Related)
	check.Immutable(root.Child("type"), e.Type, old.Type)
	check.Immutable(root.Child("reason"), e.Reason, old.Reason)
	check.Immutable(root.Child("action"), e.Action, old.Action)
	check.Immutable(root.Child("message"), e.Note, old.Note)
	check.Immutable(root.Child("reportingController"), e.ReportingController, old.ReportingController)
	check.Immutable(root.Child("reportingInstance"), e.ReportingInstance, old.ReportingInstance)
	check.Immutable(root.Child("source"), e.DeprecatedSource, old.DeprecatedSource)
	check.Immutable(root.Child("firstTimestamp"), e.DeprecatedFirstTimestamp, old.DeprecatedFirstTimestamp)
	check.Immutable(root.Child("lastTimestamp"), e.DeprecatedLastTimestamp, old.DeprecatedLastTimestamp)
	check.Immutable(root.Child("count"), e.DeprecatedCount, old.DeprecatedCount)
	// A client in the same process may send nanoseconds, which storage has dropped from old.
	check.Immutable(root.Child("eventTime"), metav1.NewMicroTime(e.EventTime.Truncate(time.Microsecond)), old.EventTime)
}

func toCore(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:          e.ObjectMeta,
		InvolvedObject:      e.Regarding,
		Related:             e.Related,
		Type:                e.Type,
		Reason:              e.Reason,
		Action:              e.Action,
		Message:             e.Note,
		EventTime:           e.EventTime,
		Series:              (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController,
		ReportingInstance:   e.ReportingInstance,
		Source:              e.DeprecatedSource,
		FirstTimestamp:      e.DeprecatedFirstTimestamp,
		LastTimestamp:       e.DeprecatedLastTimestamp,
		Count:               e.DeprecatedCount,
	}
}

func fromCore(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta:               e.ObjectMeta,
		Regarding:                e.InvolvedObject,
		Related:                  e.Related,
		Type:                     e.Type,
		Reason:                   e.Reason,
		Action:                   e.Action,
		Note:                     e.Message,
		EventTime:                e.EventTime,
		Series:                   (*eventsv1.EventSeries)(e.Series),
		ReportingController:      e.ReportingController,
		ReportingInstance:        e.ReportingInstance,
		DeprecatedSource:         e.Source,
		DeprecatedFirstTimestamp: e.FirstTimestamp,
		DeprecatedLastTimestamp:  e.LastTimestamp,
		DeprecatedCount:          e.Count,
	}
}
