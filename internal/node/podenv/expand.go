package podenv

import "strings"

// Expand replaces each $(NAME) in text with its value. "$$" is a dollar sign, so that $$(NAME)
// stays $(NAME). A name that has no value is left as it is, and values are not expanded again.
func Expand(text string, values map[string]string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		reference, after, closed := strings.Cut(rest, ")")
		name, opened := strings.CutPrefix(reference, "(")
		if !opened || !closed {
			out.WriteByte('$')
			text = strings.TrimPrefix(rest, "$")
			continue
		}
		value, known := values[name]
		if !known {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = after
	}
}

// ExpandAll expands each word of a command.
func ExpandAll(words []string, values map[string]string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, Expand(word, values))
	}
	return expanded
}
