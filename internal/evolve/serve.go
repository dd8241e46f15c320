package evolve

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/crd/rules"
)

// maxReviewBytes has room for a long list, which upstream sends whole.
const maxReviewBytes = 256 << 20

// Handler returns the definition's rules as a conversion webhook, for any path.
func (s *Subject) Handler() (http.Handler, error) {
	if s.Annotations[rules.Annotation] == "" {
		return nil, fmt.Errorf("%s has no annotation %s", s.Name, rules.Annotation)
	}
	converter, err := convert.Local(s.Stored, s.versions)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			return
		}
		var review convert.Review
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, fmt.Sprintf("the body must be a ConversionReview with a request, of at most %d MiB", maxReviewBytes>>20), http.StatusBadRequest)
			return
		}
		response := &convert.Response{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		var err error
		if response.ConvertedObjects, err = s.answer(r.Context(), converter, review.Request); err != nil {
			response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(convert.Review{TypeMeta: review.TypeMeta, Response: response})
	}), err
}

func (s *Subject) answer(ctx context.Context, converter convert.Converter, request *convert.Request) (objects []*custom.Object, err error) {
	for _, text := range request.Objects {
		one := []*custom.Object{{}}
		if err := one[0].UnmarshalJSON(text); err != nil {
			return nil, err
		}
		if kind := one[0].GroupVersionKind(); kind.Group != s.Spec.Group || kind.Kind != s.Spec.Names.Kind {
			return nil, fmt.Errorf("this webhook converts only %s", s.Name)
		}
		if one[0].APIVersion != request.DesiredAPIVersion {
			if one, err = converter(ctx, one, request.DesiredAPIVersion); err != nil {
				return nil, err
			}
		}
		objects = append(objects, one[0])
	}
	return objects, nil
}

// Serve serves a handler over TLS until ctx ends. It reads the certificate for each connection, so a renewal needs no restart.
func Serve(ctx context.Context, listener net.Listener, certificateFile, keyFile string, handler http.Handler) error {
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certificateFile, keyFile)
		return &pair, err
	}
	if _, err := load(nil); err != nil {
		return errors.Join(fmt.Errorf("the webhook's certificate: %w", err), listener.Close())
	}
	server := &http.Server{Handler: handler, TLSConfig: &tls.Config{GetCertificate: load}, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
