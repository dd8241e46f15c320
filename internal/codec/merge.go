package codec

import "github.com/tidwall/gjson"

// Merge applies a JSON merge patch (RFC 7386) to a document. Both must be valid JSON. It copies
// what the patch does not name without parsing it.
func Merge(document, patch []byte) []byte {
	return merge(make([]byte, 0, len(document)+len(patch)), gjson.ParseBytes(document), gjson.ParseBytes(patch))
}

func merge(out []byte, document, patch gjson.Result) []byte {
	if patch.IsArray() {
		// Unlike the RFC, upstream drops null fields inside lists too.
		out = append(out, '[')
		for i, item := range patch.Array() {
			if i > 0 {
				out = append(out, ',')
			}
			out = merge(out, gjson.Result{}, item)
		}
		return append(out, ']')
	}
	if !patch.IsObject() {
		return append(out, patch.Raw...)
	}
	// Of a name that is given twice, the last counts.
	pending := map[string]gjson.Result{}
	patch.ForEach(func(name, value gjson.Result) bool {
		pending[name.Str] = value
		return true
	})
	out = append(out, '{')
	start := len(out)
	write := func(name, held gjson.Result) {
		change, changed := pending[name.Str]
		delete(pending, name.Str)
		if changed && change.Type == gjson.Null || !changed && !held.Exists() {
			return
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if out = append(append(out, name.Raw...), ':'); changed {
			out = merge(out, held, change)
		} else {
			out = append(out, held.Raw...)
		}
	}
	if document.IsObject() {
		document.ForEach(func(name, held gjson.Result) bool {
			write(name, held)
			return true
		})
	}
	patch.ForEach(func(name, _ gjson.Result) bool {
		write(name, gjson.Result{})
		return true
	})
	return append(out, '}')
}
