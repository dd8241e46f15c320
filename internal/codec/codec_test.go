package codec

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestTextAsPeopleSaveItReadsLikeCleanText(t *testing.T) {
	texts := map[Format]string{JSON: "{\n\"data\": {\"k\": \"é\"}\n}\n", YAML: "# a comment\n---\ndata:\n  k: é\n"}
	for format, text := range texts {
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), little, big} {
			var got corev1.ConfigMap
			if oddities, err := Decode(format, []byte(saved), &got); err != nil || len(oddities) > 0 || got.Data["k"] != "é" {
				t.Errorf("%q: %v, %v, %v", saved, got.Data, oddities, err)
			}
		}
	}
}

func TestBodiesPastALimitAreRefused(t *testing.T) {
	crowd, _ := encodePod(&corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, MaxObjects)}})
	laughs := "a: &a [x,x,x,x,x,x,x,x,x]\n"
	for name := 'b'; name < 'z'; name++ {
		laughs += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 8) + "x]\n"
	}
	for name, c := range map[string]struct {
		format Format
		body   string
		want   error
	}{
		"deep JSON":     {JSON, strings.Repeat("[", MaxDepth+1), errTooDeep},
		"deep YAML":     {YAML, "a: " + strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth), errTooDeep},
		"many objects":  {JSON, "[" + strings.Repeat("{},", MaxObjects) + "{}]", errTooMany},
		"many nulls":    {JSON, "[" + strings.Repeat("null,", MaxObjects) + "{}]", errTooMany},
		"many messages": {Protobuf, string(crowd), errTooMany},
		"alias tree":    {YAML, laughs, errAliases},
		"long alias":    {YAML, "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [*a,*a,*a,*a]", errAliases},
		"alias loop":    {YAML, "a: &a [*a]", errAliases},
	} {
		if _, err := Decode(c.format, []byte(c.body), &corev1.Pod{}); apierrors.ReasonForError(err) == "" || err.Error() != c.want.Error() {
			t.Errorf("%s: %v", name, err)
		}
	}
	var within corev1.ConfigMap
	if _, err := Decode(YAML, []byte("data: {a: &v '"+strings.Repeat("{[n", MaxObjects)+"', b: *v}"), &within); err != nil || within.Data["b"] != within.Data["a"] {
		t.Errorf("brackets in a string, and a small alias: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	message, _ := encodePod(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}})
	for _, seed := range [][]byte{message, []byte(`{"spec":{"containers":[{"name":"\""}]}}`), []byte("spec: &a {nodeName: n}\nstatus: *a")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, format := range []Format{JSON, YAML, Protobuf} {
			var pod, again corev1.Pod
			if _, err := Decode(format, body, &pod); err != nil {
				continue
			}
			encoded, err := encodePod(&pod)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := Decode(Protobuf, encoded, &again); err != nil {
				continue
			}
			if twice, _ := encodePod(&again); !bytes.Equal(twice, encoded) && pod.APIVersion == again.APIVersion {
				t.Errorf("%q changes on its way through protobuf", body)
			}
		}
	})
}

func encodePod(pod *corev1.Pod) ([]byte, error) {
	message, err := pod.Marshal()
	return AppendProtobuf(nil, pod.TypeMeta, message), err
}
