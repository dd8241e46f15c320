package httpapi

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/proa-run/proa/internal/registry"
)

// Warnings are cut to a size that any client's limit on headers allows.
const (
	maxWarnings     = 100
	maxWarningBytes = 512
)

var (
	statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

	// client-go tells a missing route from a missing object by these words.
	errNoSuchPath   = refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
	errNoSuchMethod = refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "the server does not allow this method on the requested resource")
)

func refusal(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{},
	}}
}

func statusOf(err error) *metav1.Status {
	var worded apierrors.APIStatus
	if !errors.As(err, &worded) {
		worded = apierrors.NewInternalError(err)
	}
	status := worded.Status()
	status.TypeMeta = statusType
	return &status
}

// fail answers with an error, unless an answer has begun.
func (c *call) fail(err error) {
	if c.w.code != 0 {
		return
	}
	status := statusOf(err)
	c.refusal = status
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	// A Status that cannot be sent has nobody left to be told of it.
	_ = c.send(int(status.Code), registry.Item{Object: status})
}

// addWarnings puts the request's warnings into headers, as text whatever they quote.
func (c *call) addWarnings() {
	sent := map[string]bool{}
	for _, warning := range c.request.Warnings {
		if sent[warning] || len(sent) == maxWarnings {
			continue
		}
		sent[warning] = true
		text := strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, warning[:min(len(warning), maxWarningBytes)])
		if header, err := utilnet.NewWarningHeader(299, "", text); err == nil {
			c.w.Header().Add("Warning", header)
		}
	}
}
