package crd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/proa-run/proa/internal/evolve"
	"github.com/proa-run/proa/test/ask"
)

type object = map[string]any

// hook is the widgets' rules as a webhook, which a test can spoil.
type hook struct {
	*httptest.Server
	authority      string
	calls, objects atomic.Int64
	// before may answer in the webhook's place, and after changes its review.
	before atomic.Pointer[func(w http.ResponseWriter, review object) (answered bool)]
	after  atomic.Pointer[func(response object)]
}

func (s server) newHook() *hook {
	h, honest := &hook{}, must(must(evolve.Read(context.Background(), evolve.Source{File: "testdata/widgets.yaml"})).Handler())
	h.Server, h.authority = ask.Serve(s.T, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, review := must(io.ReadAll(r.Body)), object{}
		must(0, json.Unmarshal(text, &review))
		h.calls.Add(1)
		h.objects.Add(int64(len(review["request"].(object)["objects"].([]any))))
		if before := h.before.Load(); before != nil && (*before)(w, review) {
			return
		}
		answer := httptest.NewRecorder()
		honest.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(text)))
		w.Header().Set("Content-Type", "application/json")
		if after := h.after.Load(); after != nil {
			review = object{}
			decoder := json.NewDecoder(answer.Body)
			decoder.UseNumber()
			must(0, decoder.Decode(&review))
			(*after)(review["response"].(object))
			_ = json.NewEncoder(w).Encode(review)
		} else {
			_, _ = w.Write(answer.Body.Bytes())
		}
	}))
	return h
}

func (h *hook) intercept(before func(http.ResponseWriter, object) bool) { h.before.Store(&before) }

func (h *hook) spoil(after func(response object)) { h.after.Store(&after) }

func (h *hook) mend() {
	h.before.Store(nil)
	h.after.Store(nil)
}

// each changes every converted object.
func each(change func(o, metadata object)) func(object) {
	return func(response object) {
		for _, o := range response["convertedObjects"].([]any) {
			change(o.(object), o.(object)["metadata"].(object))
		}
	}
}

// withWebhook returns the widgets' definition without its rules.
func withWebhook(clientConfig, reviews string) string {
	return manifest("widgets", "proa.run/conversion", "unused", "\nspec:\n",
		fmt.Sprintf("\nspec:\n  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [%s], clientConfig: {%s}}}\n", reviews, clientConfig))
}

func (h *hook) address() string {
	return fmt.Sprintf("url: '%s/convert', caBundle: %s", h.URL, h.authority)
}

// hooked defines widgets with a new webhook.
func (s server) hooked() *hook {
	h := s.newHook()
	s.define(withWebhook(h.address(), "v1"))
	return h
}
