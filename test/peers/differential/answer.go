package differential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Answer is what is compared of a response.
type Answer struct {
	// Code is 0 if there was no response, for the Reason given.
	Code   int    `json:"code"`
	Reason string `json:"reason,omitempty"`
	// Fields are the paths that the causes name, sorted, each once.
	Fields []string `json:"fields,omitempty"`
	// Object is what an accepted request returns, with all that is random masked.
	Object json.RawMessage `json:"object,omitempty"`
	// Messages word a refusal, by field; the whole of it is under "". They are only shown.
	Messages map[string]string `json:"messages,omitempty"`
}

func (a Answer) accepted() bool { return a.Code/100 == 2 }

func refusal(code int, body []byte) Answer {
	var status metav1.Status
	if err := json.Unmarshal(body, &status); err != nil {
		status.Message = "not a Status: " + string(body)
	}
	a := Answer{Code: code, Reason: string(status.Reason), Messages: map[string]string{"": shorten(status.Message, 240)}}
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			a.Fields = append(a.Fields, cause.Field)
			a.Messages[cause.Field] = shorten(cause.Message, 200)
		}
	}
	slices.Sort(a.Fields)
	a.Fields = slices.Compact(a.Fields)
	return a
}

// chosen matches what a server makes up: UIDs, name suffixes, addresses, node ports and revisions.
var chosen = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(kube-api-access|generated)-[a-z0-9]{5}\b|10\.96\.\d+\.\d+|\b3[0-2]\d{3}\b`)

var (
	timestamps = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)
	ages       = regexp.MustCompile(`(^|[ (])(\d+[ydhms])+\b`) // not a part of a UID, such as -409d-
)

// acceptance reads a successful response to a case.
func (s Schema) acceptance(seed *Seed, c Case, code int, body []byte) (Answer, error) {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(body); err != nil {
		return Answer{}, fmt.Errorf("%s, %s: %w", seed.ID(), c, err)
	}
	if c.Verb == verbTable {
		obj.Object = tableOf(body)
	} else {
		s.prune(obj.Object, s.of(obj.GroupVersionKind()))
		dropIncidental(obj, seed, c)
	}
	text, err := json.Marshal(obj.Object)
	text = chosen.ReplaceAllFunc(text, func(match []byte) []byte {
		if bytes.Contains(seed.json, match) || strings.Contains(c.Value, string(match)) {
			return match
		}
		return []byte("-0") // valid JSON in a string, and as a number
	})
	text = timestamps.ReplaceAllFunc(text, func(match []byte) []byte {
		if t, err := time.Parse(time.RFC3339, string(match)); err == nil && time.Since(t).Abs() < 24*time.Hour {
			return []byte("now")
		}
		return match
	})
	return Answer{Code: code, Object: text}, err
}

// dropIncidental removes what depends on more than the request.
func dropIncidental(obj *unstructured.Unstructured, seed *Seed, c Case) {
	if obj.GetResourceVersion() != "" {
		obj.SetResourceVersion("some")
	}
	// Upstream's API server runs controllers of its own that write the status of these.
	hasController := seed.GetKind() == "APIService" || seed.GetKind() == "FlowSchema"
	if hasController && c.Verb != verbCreate && c.Verb != "status" || seed.isReview() {
		delete(obj.Object, "status")
	}
	// Ownership is worked out in one way for all writes, so the unchanged seeds stand for the rest.
	if c.Op != "" || hasController {
		obj.SetManagedFields(nil)
	}
	// The conditions of a new object are worded by the server.
	if conditions, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions"); conditions != nil && c.Verb == verbCreate {
		for _, condition := range conditions.([]any) {
			delete(condition.(map[string]any), "message")
		}
	}
	// The two clusters' administrators have different names.
	if seed.GetKind() == "CertificateSigningRequest" {
		for _, field := range []string{"username", "uid", "groups", "extra"} {
			unstructured.RemoveNestedField(obj.Object, "spec", field)
		}
	}
}

// tableOf returns a one-row table's columns, and its cells by column.
func tableOf(body []byte) map[string]any {
	var table metav1.Table
	if err := json.Unmarshal(body, &table); err != nil || len(table.Rows) != 1 {
		return map[string]any{"malformed": string(body)}
	}
	var columns []string
	cells := map[string]any{}
	for i, column := range table.ColumnDefinitions {
		columns = append(columns, fmt.Sprintf("%s: %s, format %q, priority %d", column.Name, column.Type, column.Format, column.Priority))
		if i >= len(table.Rows[0].Cells) || column.Name == "Requestor" {
			continue
		}
		cells[column.Name] = table.Rows[0].Cells[i]
		if text, ok := cells[column.Name].(string); ok {
			cells[column.Name] = ages.ReplaceAllString(text, "${1}age")
		}
	}
	return map[string]any{"columns": columns, "cells": cells}
}
