package scenarios

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// test is a word such as "status.replicas=3".
type test struct {
	field  string
	path   []string
	passes func(value string) bool
}

// Short forms of whole tests, and of fields.
var (
	shortTests = map[string]string{
		"ready": "Ready=True", "unready": "Ready!=True",
		"live": "metadata.deletionTimestamp=", "terminating": "metadata.deletionTimestamp!=",
	}
	shortFields = map[string]string{
		"name": "metadata.name", "owner": "metadata.ownerReferences[0].name",
		"phase": "status.phase", "node": "spec.nodeName", "image": "spec.containers[0].image",
		"template": "spec.template.spec.containers[0].image",
		"revision": "metadata.annotations[deployment.kubernetes.io/revision]",
		"index":    "metadata.annotations[batch.kubernetes.io/job-completion-index]",
	}

	testSyntax = regexp.MustCompile(`^([^=!~]+)(=|!=|~)(.*)$`)
	pathSyntax = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)
)

func parseTest(word string) (test, error) {
	parts := testSyntax.FindStringSubmatch(cmp.Or(shortTests[word], word))
	if parts == nil {
		return test{}, fmt.Errorf("%q is no test: want FIELD=VALUE, FIELD!=VALUE or FIELD~PATTERN", word)
	}
	t, operator, want := test{field: parts[1], path: parsePath(parts[1])}, parts[2], parts[3]
	if operator == "~" {
		pattern, err := regexp.Compile(want)
		if err != nil {
			return test{}, err
		}
		t.passes = pattern.MatchString
		return t, nil
	}
	t.passes = func(value string) bool {
		// JSON leaves out most zeros.
		equal := value == want || value == "" && (want == "0" || want == "false")
		return equal == (operator == "=")
	}
	return t, nil
}

func parsePath(field string) []string {
	path := pathSyntax.FindAllString(cmp.Or(shortFields[field], field), -1)
	if len(path) > 0 && unicode.IsUpper(rune(path[0][0])) {
		if len(path) == 1 {
			path = append(path, "status")
		}
		path = append([]string{"status", "conditions"}, path...)
	}
	for i := range path {
		path[i] = strings.Trim(path[i], "[]")
	}
	return path
}

// lookUp returns the text of the value at path, or "" if there is none.
func lookUp(value any, path []string) string {
	for _, name := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[name]
		case []any:
			value = item(parent, name)
		default:
			return ""
		}
	}
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	// The value was decoded from JSON.
	data, _ := json.Marshal(value)
	return string(data)
}

// item picks from a list by position, or by an item's type, name or key. "#" is its length.
func item(list []any, name string) any {
	if name == "#" {
		return len(list)
	}
	for i, value := range list {
		fields, _ := value.(map[string]any)
		if name == strconv.Itoa(i) || fields["type"] == name || fields["name"] == name || fields["key"] == name {
			return value
		}
	}
	return nil
}
