// Package convert changes custom objects from one version to another: by their apiVersion alone,
// by the rules in their definition, or through a webhook.
package convert

import (
	"context"
	"fmt"
	"net/http"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/crd/rules"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
)

// Converter returns new objects of an apiVersion, which none of the given ones has. It neither
// changes those nor prunes its own.
type Converter func(ctx context.Context, objects []*custom.Object, to string) ([]*custom.Object, error)

// UsesWebhook reports whether a definition's objects are converted by one. Rules come first, so
// that one definition can name a webhook for the sake of other servers.
func UsesWebhook(d *apiextensions.Stored) bool {
	return d.Annotations[rules.Annotation] == "" && d.Spec.Conversion != nil && d.Spec.Conversion.Strategy == v1.WebhookConverter
}

// Local returns the converter of a definition that uses no webhook.
func Local(d *apiextensions.Stored, versions *custom.Versions) (Converter, error) {
	one := func(o *custom.Object, to string) (*custom.Object, error) {
		o = o.Copy()
		o.APIVersion = to
		return o, nil
	}
	if d.Annotations[rules.Annotation] != "" {
		program, wrong := rules.Compile(d, versions)
		if len(wrong) > 0 {
			return nil, wrong.ToAggregate()
		}
		one = program.Convert
	}
	return func(_ context.Context, objects []*custom.Object, to string) ([]*custom.Object, error) {
		converted := make([]*custom.Object, len(objects))
		for i, o := range objects {
			var err error
			if converted[i], err = one(o, to); err != nil {
				return nil, unprocessable(fmt.Sprintf("the conversion rules of %s fail on %q: %v", d.Name, o.Name, err))
			}
		}
		return converted, nil
	}, nil
}

func unprocessable(message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: message,
		// kubectl shows the causes of this reason, and not its message.
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: "conversion", Message: message}}},
	}}
}

// Down reports whether an error says that the webhook could not be reached.
func Down(err error) bool { return apierrors.IsInternalError(err) }
