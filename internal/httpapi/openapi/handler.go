// Package openapi serves the API's description: /openapi/v2 as one document, and /openapi/v3 as one
// document for each group version. kubectl reads them to validate, patch and explain. A document is
// built when it is first asked for, and kept compressed.
package openapi

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/munnerz/goautoneg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds"
)

const (
	v2Path = "/openapi/v2"
	v3Path = "/openapi/v3"
)

// Handler serves everything under /openapi/. It calls served at each request, and builds a
// document anew when the kinds in it are no longer the same pointers in the same order.
func Handler(served func() []*kinds.Kind) http.Handler { return &handler{served: served} }

type handler struct {
	served func() []*kinds.Kind

	mu        sync.Mutex
	documents map[string]*document // by URL path; replaced, never changed
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		refuse(w, http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, r.URL.Path+" can only be read")
		return
	}
	documents := h.current()
	path := strings.TrimSuffix(r.URL.Path, "/")
	switch {
	case path == v3Path:
		serveIndex(w, documents)
	case documents[path] != nil:
		serveDocument(w, r, documents[path])
	default:
		refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound, fmt.Sprintf("there is no document %s: %s lists them", path, v3Path))
	}
}

func (h *handler) current() map[string]*document {
	all := h.served()
	h.mu.Lock()
	defer h.mu.Unlock()
	if whole := h.documents[v2Path]; whole != nil && slices.Equal(whole.kinds, all) {
		return h.documents
	}
	groups := map[string][]*kinds.Kind{}
	for _, k := range all {
		path := v3Path + prefix(k.GroupVersion)
		groups[path] = append(groups[path], k)
	}
	documents := map[string]*document{v2Path: newDocument(v2, slices.Clone(all))}
	for path, group := range groups {
		documents[path] = h.documents[path]
		if documents[path] == nil || !slices.Equal(documents[path].kinds, group) {
			documents[path] = newDocument(v3, group)
		}
	}
	h.documents = documents
	return documents
}

func serveIndex(w http.ResponseWriter, documents map[string]*document) {
	paths := map[string]any{}
	for path, d := range documents {
		name, isV3 := strings.CutPrefix(path, v3Path+"/")
		if !isV3 {
			continue
		}
		hash, err := d.hash()
		if err != nil {
			fail(w, err)
			return
		}
		paths[name] = map[string]string{"serverRelativeURL": path + "?hash=" + hash}
	}
	writeJSON(w, http.StatusOK, map[string]any{"paths": paths})
}

func serveDocument(w http.ResponseWriter, r *http.Request, d *document) {
	mediaType, ok := negotiate(r.Header.Get("Accept"), d.version.protobufType)
	if !ok {
		refuse(w, http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
			fmt.Sprintf("%s comes only as %s or %s", r.URL.Path, jsonType, d.version.protobufType))
		return
	}
	hash, err := d.hash()
	if err != nil {
		fail(w, err)
		return
	}
	compressed, etag := d.json, `"`+hash+`"`
	if mediaType != jsonType {
		compressed, etag = d.protobuf, `"`+hash+`-protobuf"`
	}
	body, err := compressed()
	if err != nil {
		fail(w, err)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaType)
	header.Set("Etag", etag)
	header.Set("Vary", "Accept, Accept-Encoding")
	if r.URL.Query().Get("hash") == hash {
		header.Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	if strings.Contains(r.Header.Get("If-None-Match"), etag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	writeCompressed(w, r, body)
}

// negotiate picks JSON or protobuf. Older clients spell the protobuf type with "@v1.0".
func negotiate(accept, protobufType string) (string, bool) {
	if accept == "" {
		return jsonType, true
	}
	chosen := goautoneg.Negotiate(strings.ReplaceAll(accept, "@v1.0", ".v1.0"), []string{jsonType, protobufType})
	return chosen, chosen != ""
}

// writeCompressed sends a gzipped body as it is, or unpacked to a client that takes no gzip.
func writeCompressed(w http.ResponseWriter, r *http.Request, body []byte) {
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(body)
		return
	}
	plain, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		fail(w, err)
		return
	}
	_, _ = io.Copy(w, plain)
}

func fail(w http.ResponseWriter, err error) {
	refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError, "cannot describe the API: "+err.Error())
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason, message string) {
	writeJSON(w, code, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
}

func writeJSON(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value)
}
