package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/explain/reader"
)

type eventRow struct {
	ID      types.UID    `json:"id"`
	About   diagnose.Ref `json:"about"`
	At      time.Time    `json:"at"`
	Warning bool         `json:"warning"`
	Reason  string       `json:"reason"`
	Message string       `json:"message"`
	Count   int32        `json:"count"`
}

func (e eventRow) words() string {
	return map[bool]string{true: "warning "}[e.Warning] + e.About.String() + " " + e.Reason + " " + e.Message
}

// The latest come first, whatever they say.
func (eventRow) unwell() bool { return false }

func (s *Server) events(ctx context.Context, query url.Values) (any, error) {
	var left unread
	var rows []eventRow
	for _, obj := range s.list(ctx, reader.Events, true, &left) {
		event := obj.(*corev1.Event)
		about := event.InvolvedObject
		rows = append(rows, eventRow{
			event.UID, diagnose.Ref{Group: about.GroupVersionKind().Group, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
			reader.LastSeen(event), event.Type == corev1.EventTypeWarning, event.Reason, event.Message,
			max(event.Count, ptr.Deref(event.Series, corev1.EventSeries{}).Count, 1),
		})
	}
	slices.SortFunc(rows, func(a, b eventRow) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) })
	return tabulate(rows, query, left), nil
}
