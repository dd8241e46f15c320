package codec

import (
	"reflect"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

// cleanly makes the quick decoder refuse all that upstream's would remark on or read differently.
var cleanly = jsonv2.JoinOptions(jsonv2.RejectUnknownMembers(true), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
	jsonv2.UnmarshalFromFunc(decodeTime),
)))

// DecodeJSON fills the empty object into from text, as upstream does, and returns the fields that are
// unknown or given twice. It applies no limits.
func DecodeJSON(text []byte, into any) (oddities []error, err error) {
	return decodeJSON(text, into, cleanly)
}

// DecodeStored is DecodeJSON for text that we encoded, in which no name can repeat.
func DecodeStored(text []byte, into any) error {
	_, err := decodeJSON(text, into, trustingly)
	return err
}

var trustingly = jsonv2.JoinOptions(cleanly, jsontext.AllowDuplicateNames(true))

func decodeJSON(text []byte, into any, options jsonv2.Options) (oddities []error, err error) {
	// Most input is clean, and a stricter decoder reads it in less than half the time.
	if jsonv2.Unmarshal(text, into, options) == nil {
		return nil, nil
	}
	reflect.ValueOf(into).Elem().SetZero()
	return kjson.UnmarshalStrict(text, into)
}

// decodeTime spares every timestamp a decoder of its own.
func decodeTime(decoder *jsontext.Decoder, into *metav1.Time) error {
	text, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	if text.Kind() == '"' {
		if at, err := time.Parse(time.RFC3339, string(text[1:len(text)-1])); err == nil {
			into.Time = at.Local()
			return nil
		}
	}
	return into.UnmarshalJSON(text)
}
