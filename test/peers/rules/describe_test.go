package rules

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The functions in this file take JSON that is known to be valid, and word it as a transcript does.

var (
	// ignored matches the paths whose values differ from run to run, or are prose.
	ignored = regexp.MustCompile(`^(kind|apiVersion|metadata\.(name|namespace|uid|resourceVersion|creationTimestamp|managedFields.*))$|\.message$`)
	// varying matches a UID, a recent time, or an age. Transcripts state their own times in the 1990s.
	varying = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|2\d{3}-\d\d-\d\dT[\d:]+Z|\b(\d+m)?\d+s\b|\b\d+y(\d+d)?\b`)
)

// refusal returns the errors of an answer, or nil if it has none.
func refusal(answer []byte) []string {
	var status metav1.Status
	if json.Unmarshal(answer, &status) != nil || status.Status != metav1.StatusFailure {
		return nil
	}
	if status.Details == nil || len(status.Details.Causes) == 0 {
		return []string{fmt.Sprint("! ", status.Code, " ", status.Reason)}
	}
	var lines []string
	for _, cause := range status.Details.Causes {
		lines = append(lines, "! "+strings.TrimPrefix(string(cause.Type), "FieldValue")+" "+cause.Field)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// describe returns the errors of an answer, or how the object in it differs from before.
func describe(before, answer []byte) []string {
	if lines := refusal(answer); lines != nil {
		return lines
	}
	was, now := leaves(before), leaves(answer)
	var lines []string
	for path, value := range now {
		if was[path] != value {
			lines = append(lines, path+" = "+value)
		}
	}
	for path := range was {
		if _, kept := now[path]; !kept {
			lines = append(lines, path+" is gone")
		}
	}
	if lines == nil {
		return []string{"no change"}
	}
	slices.Sort(lines)
	return lines
}

// leaves returns the numbers, strings and booleans of a document, by path.
func leaves(document []byte) map[string]string {
	found := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for key, member := range value {
				walk(strings.TrimPrefix(path+"."+key, "."), member)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			if text, _ := json.Marshal(value); !ignored.MatchString(path) {
				found[path] = varying.ReplaceAllString(string(text), "*")
			}
		}
	}
	var root any
	_ = json.Unmarshal(document, &root) // no document has no leaves
	walk("", root)
	return found
}

func describeTable(answer []byte) []string {
	var table metav1.Table
	if json.Unmarshal(answer, &table) != nil || len(table.Rows) != 1 || len(table.Rows[0].Cells) != len(table.ColumnDefinitions) {
		return []string{"no table: " + string(answer)}
	}
	var cells []string
	for i, c := range table.ColumnDefinitions {
		value, _ := json.Marshal(table.Rows[0].Cells[i])
		traits := strings.Join(strings.Fields(c.Type+" "+c.Format+strings.Repeat(" wide", int(c.Priority))), ",")
		cells = append(cells, fmt.Sprintf("%s(%s)=%s", c.Name, traits, varying.ReplaceAll(value, []byte("*"))))
	}
	for _, condition := range table.Rows[0].Conditions {
		cells = append(cells, fmt.Sprintf("[%s=%s %s]", condition.Type, condition.Status, condition.Reason))
	}
	return []string{strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(strings.Join(cells, " "))}
}

func describeDeletion(answer []byte) []string {
	if lines := refusal(answer); lines != nil {
		return lines
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(answer, &object) // a Status has no metadata to show
	grace, _ := json.Marshal(object.DeletionGracePeriodSeconds)
	return []string{fmt.Sprintf("%s, grace %s, finalizers %v", object.Kind, grace, object.Finalizers)}
}
