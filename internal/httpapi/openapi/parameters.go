package openapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

var (
	dryRun = query("dryRun", "string", `With "All", the request is checked and answered, but nothing is stored.`)

	// kubectl leaves validation to the server only if a kind's patch takes fieldValidation.
	writeParameters = []spec.Parameter{
		dryRun,
		query("fieldManager", "string", "The name under which managedFields records the write. An apply must give one."),
		query("fieldValidation", "string", `What an unknown or repeated field causes: "Ignore", "Warn" (the default) or "Strict".`),
	}
	forceParameter = []spec.Parameter{
		query("force", "boolean", "Lets an apply take over fields that other managers own."),
	}
	deleteParameters = []spec.Parameter{
		dryRun,
		query("gracePeriodSeconds", "integer", "How long the object may linger. Zero deletes it at once."),
		query("propagationPolicy", "string", `What becomes of dependents: "Orphan", "Background" or "Foreground".`),
	}
	selectorParameters = []spec.Parameter{
		query("labelSelector", "string", "Selects objects by their labels."),
		query("fieldSelector", "string", "Selects objects by their fields."),
	}
	listParameters = []spec.Parameter{
		query("limit", "integer", "The most objects in one page."),
		query("continue", "string", "The token that the previous page ended with."),
		query("resourceVersion", "string", "The revision to list at, or to watch from."),
		query("resourceVersionMatch", "string", `How to read resourceVersion: "Exact" or "NotOlderThan".`),
		query("watch", "boolean", "Streams changes in place of listing."),
		query("allowWatchBookmarks", "boolean", "Lets a watch report its progress with BOOKMARK events."),
		query("sendInitialEvents", "boolean", "Starts a watch with the present objects, and a bookmark after them."),
		query("timeoutSeconds", "integer", "Ends a watch after this long."),
	}
)

func query(name, valueType, description string) spec.Parameter {
	return spec.Parameter{
		SimpleSchema: spec.SimpleSchema{Type: valueType},
		ParamProps:   spec.ParamProps{Name: name, In: "query", Description: description},
	}
}

// pathParameters declares the placeholders in a path.
func pathParameters(path string) (parameters []spec.Parameter) {
	for _, name := range []string{"name", "namespace"} {
		if strings.Contains(path, "{"+name+"}") {
			p := query(name, "string", "The object's "+name+".")
			p.In, p.Required = "path", true
			parameters = append(parameters, p)
		}
	}
	return parameters
}

func body(content *spec.Schema) []spec.Parameter {
	return []spec.Parameter{{ParamProps: spec.ParamProps{Name: "body", In: "body", Required: true, Schema: content}}}
}

func deleteBody() []spec.Parameter {
	options := body(refer(metav1.DeleteOptions{}.OpenAPIModelName()))
	options[0].Required = false
	return options
}
