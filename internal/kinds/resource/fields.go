// Package resource holds the kinds of the resource.k8s.io group, through which pods ask for
// devices. Their CEL expressions are checked for length, and are not compiled.
package resource

import (
	"encoding/json"
	"iter"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

const unused = "resource.k8s.io: no device is allocated"

func names(kind, plural string, namespaced bool) kinds.Names {
	return kinds.Names{GroupVersion: resourcev1.SchemeGroupVersion, Kind: kind, Plural: plural, Namespaced: namespaced}
}

// limited is check.Items for a list of at most limit items.
func limited[T any](list check.Field, items []T, limit int) iter.Seq2[check.Field, T] {
	check.MaxItems(list, items, limit)
	return check.Items(list, items)
}

func validateDriver(at check.Field, name string) bool {
	return at.Passes(func() { volume.DriverName(at, name) })
}

func validatePool(at check.Field, name string) bool {
	return check.Required(at, name) && at.Passes(func() {
		check.MaxLength(at, name, resourcev1.PoolNameMaxLength)
		for part := range strings.SplitSeq(name, "/") {
			if !check.DNSSubdomain(at, part) {
				break
			}
		}
	})
}

// validateAttributeName checks the name of an attribute or a capacity: [DRIVER/]IDENTIFIER.
func validateAttributeName(at check.Field, name string) {
	id := name
	if domain, rest, ok := strings.Cut(name, "/"); ok {
		if strings.Contains(rest, "/") {
			return // Upstream lets these pass, and they match nothing.
		}
		check.RequiredAs(at, domain, validateDriver)
		id = rest
	}
	if check.Required(at, id) {
		check.MaxLength(at, id, resourcev1.DeviceMaxIDLength)
		at.Problems(id, content.IsCIdentifier(id))
	}
}

// entry returns the place of a map's entry. A key that is longer than any valid one is shortened
// in the middle.
func entry(at check.Field, key string, longest int) check.Field {
	if len(key) > longest {
		kept := longest - len("...")
		key = key[:kept-kept/2] + "..." + key[len(key)-kept/2:]
	}
	return at.Key(key)
}

func validateSelectors(list check.Field, selectors []resourcev1.DeviceSelector) {
	for at, selector := range limited(list, selectors, resourcev1.DeviceSelectorsMaxSize) {
		if !check.Required(at.Child("cel"), selector.CEL) {
			continue
		}
		at, expression := at.Child("cel", "expression"), selector.CEL.Expression
		if check.MaxLength(at, expression, resourcev1.CELSelectorExpressionMaxLength) && strings.TrimSpace(expression) == "" {
			at.Invalid(expression, "cannot be blank")
		}
	}
}

// defaultConfiguration spells the parameters as storage does, so that an update which repeats them
// does not count as a change.
func defaultConfiguration(config resourcev1.DeviceConfiguration) {
	if config.Opaque == nil || len(config.Opaque.Parameters.Raw) == 0 {
		return
	}
	if raw, err := json.Marshal(json.RawMessage(config.Opaque.Parameters.Raw)); err == nil {
		config.Opaque.Parameters.Raw = raw
	}
}

func validateConfiguration(at check.Field, config resourcev1.DeviceConfiguration) {
	if at = at.Child("opaque"); check.Required(at, config.Opaque) {
		validateDriver(at.Child("driver"), config.Opaque.Driver)
		validateJSONObject(at.Child("parameters"), config.Opaque.Parameters.Raw, resourcev1.OpaqueParametersMaxLength)
	}
}

func validateJSONObject(at check.Field, raw []byte, limit int) {
	if !check.Required(at, len(raw) > 0) || !check.MaxLength(at, raw, limit) {
		return
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		at.Invalid(field.OmitValueType{}, "must be a JSON object")
	} else {
		check.Required(at, object != nil)
	}
}

// validateBindingConditions checks what a device reports before, or instead of, being ready.
func validateBindingConditions(at check.Field, ready, failed []string) {
	readyList, failedList := at.Child("bindingConditions"), at.Child("bindingFailureConditions")
	readySeen, failedSeen := check.Seen[string]{}, check.Seen[string]{}
	for at, condition := range limited(readyList, ready, resourcev1.BindingConditionsMaxSize) {
		check.QualifiedName(at, condition)
		readySeen.Unique(at, condition)
	}
	for at, condition := range limited(failedList, failed, resourcev1.BindingFailureConditionsMaxSize) {
		check.QualifiedName(at, condition)
		failedSeen.Unique(at, condition)
		if readySeen[condition] {
			at.Invalid(condition, "is in bindingConditions too")
		}
	}
	if len(ready) == 0 && len(failed) > 0 {
		readyList.Invalid(ready, "is needed beside bindingFailureConditions")
	} else if len(ready) > 0 && len(failed) == 0 {
		failedList.Invalid(failed, "is needed beside bindingConditions")
	}
}

// exactlyOne checks that just one of the named fields is set.
func exactlyOne(at check.Field, fields string, set ...bool) {
	if count := check.CountSet(set...); count == 0 {
		at.Required("needs one of %s", fields)
	} else if count > 1 {
		at.Invalid(field.OmitValueType{}, "takes only one of %s", fields)
	}
}
