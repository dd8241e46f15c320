// Package codec reads what clients send: JSON, YAML and protobuf. It refuses a body past its
// limits before decoding it, so that no request can take much more memory than its size suggests.
package codec

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

// The limits of a request body.
const (
	// MaxBytes also bounds what YAML aliases and JSON patch copies expand to.
	MaxBytes = 3 << 20
	MaxDepth = 1000
	// MaxObjects counts objects and lists. Two bytes of input can decode to a struct of hundreds.
	MaxObjects = 100_000
	// MaxMembers bounds the keys of one map, since tracking their owners costs the square of their number.
	MaxMembers = 20_000
)

// Format is the media type of a body.
type Format string

// The formats that the API reads and writes.
const (
	JSON     Format = "application/json"
	YAML     Format = "application/yaml"
	Protobuf Format = "application/vnd.kubernetes.protobuf"
)

var (
	errTooDeep = apierrors.NewBadRequest(fmt.Sprintf("the body is nested more than %d levels deep", MaxDepth))
	errTooWide = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a map in the body has more than %d keys", MaxMembers))
	errTooMany = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the body has more than %d objects and lists", MaxObjects))
)

// Decode fills into from body. It also returns the oddities: fields that are unknown or given
// twice. A body past a limit gets an API error; any other error is the parser's.
func Decode(format Format, body []byte, into runtime.Object) (oddities []error, err error) {
	if format == Protobuf {
		return nil, decodeProtobuf(body, into)
	}
	text, oddities, err := ToJSON(format, body)
	if err != nil {
		return nil, err
	}
	more, err := DecodeJSON(text, into)
	return append(oddities, more...), err
}

// ToJSON returns a JSON or YAML body as JSON that is within the limits.
func ToJSON(format Format, body []byte) (text []byte, oddities []error, err error) {
	if text, err = withoutBOM(body); err != nil {
		return nil, nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil, errors.New("the body is empty")
	}
	if format == YAML {
		if text, oddities, err = yamlToJSON(text); err != nil {
			return nil, nil, err
		}
	}
	return text, oddities, checkJSON(text)
}

// withoutBOM returns as plain UTF-8 a text that an editor saved with a byte order mark.
func withoutBOM(text []byte) ([]byte, error) {
	if len(text) == 0 || text[0] < 0xEF {
		return text, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	return text, err
}

// checkJSON enforces the limits. It leaves syntax to the decoder.
func checkJSON(text []byte) error {
	depth, objects := 0, 0
	var members [MaxDepth + 1]int32
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '}', ']':
			depth = max(depth-1, 0)
		case ':':
			if members[depth]++; members[depth] > MaxMembers {
				return errTooWide
			}
		case '{', '[':
			if depth++; depth > MaxDepth {
				return errTooDeep
			}
			members[depth] = 0
			objects++
		case 'n':
			// In a list, null decodes to an empty struct too.
			objects++
		}
	}
	if objects > MaxObjects {
		return errTooMany
	}
	return nil
}
