package codec

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// MaxFileBytes bounds a file of documents.
const MaxFileBytes = 64 << 20

// document is one of a file's, as it was written and as JSON.
type document struct {
	text, json []byte
	// above is the number of lines before it.
	above int
}

// ReadText reads a file as an editor saved it, and returns plain UTF-8.
func ReadText(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxFileBytes>>20)
	}
	return withoutBOM(text)
}

// Documents reads a file of YAML or JSON documents as an editor saved it, and returns each as JSON.
// It leaves out those that are empty, and refuses a key that is given twice.
func Documents(file io.Reader) (all [][]byte, err error) {
	documents, err := readDocuments(file)
	for _, d := range documents {
		all = append(all, d.json)
	}
	return all, err
}

func readDocuments(file io.Reader) ([]document, error) {
	text, err := ReadText(file)
	if err != nil {
		return nil, err
	}
	documents, err := split(text)
	if err != nil {
		return nil, err
	}
	for i, d := range documents {
		if documents[i].json, err = strictJSON(d.text); err != nil {
			// The parser counts lines from where its text begins.
			_, located := strictJSON(append(bytes.Repeat([]byte("\n"), d.above), d.text...))
			return nil, cmp.Or(located, err)
		}
	}
	return slices.DeleteFunc(documents, func(d document) bool { return string(d.json) == "null" }), nil
}

func strictJSON(text []byte) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return []byte("null"), nil
	}
	converted, oddities, err := ToJSON(YAML, text)
	return converted, errors.Join(append(oddities, err)...)
}

// EachDocument visits the objects of a file, of a folder's manifests, or of "-" for standard input.
// A List stands for its items. An error gets the file, and the line of the field that it names.
func EachDocument(path string, visit func(document []byte) error) (err error) {
	entries, notFolder := os.ReadDir(path)
	if notFolder != nil || path == "-" {
		return eachInFile(path, visit)
	}
	for i := 0; err == nil && i < len(entries); i++ {
		if name := entries[i].Name(); !entries[i].IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			err = eachInFile(filepath.Join(path, name), visit)
		}
	}
	return err
}

func eachInFile(path string, visit func([]byte) error) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
	}
	documents, err := readDocuments(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, d := range documents {
		if at, err := eachItem(d.json, visit); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, d.above+lineOf(d.text, at, err), err)
		}
	}
	return nil
}

// eachItem returns, with an error, the way to the item that caused it.
func eachItem(object []byte, visit func([]byte) error) (at []string, err error) {
	items := gjson.GetBytes(object, "items")
	if !strings.HasSuffix(gjson.GetBytes(object, "kind").Str, "List") || !items.Exists() {
		return nil, visit(object)
	}
	for i, item := range items.Array() {
		if at, err = eachItem([]byte(item.Raw), visit); err != nil {
			return append([]string{"items", strconv.Itoa(i)}, at...), err
		}
	}
	return nil, nil
}

// OneDocument gives decode the object of a file that must hold exactly one.
func OneDocument(path string, decode func(document []byte) error) error {
	seen := 0
	err := eachInFile(path, func(document []byte) error {
		if seen++; seen > 1 {
			return errors.New("a second object begins here, and the file must hold one")
		}
		return decode(document)
	})
	if err == nil && seen == 0 {
		return fmt.Errorf("%s: %w", path, ErrEmpty)
	}
	return err
}

// ErrEmpty says that a file has nothing but space and comments.
var ErrEmpty = errors.New("it is empty, and must hold one object")

// split cuts a stream of JSON values, or else of YAML documents.
func split(text []byte) (documents []document, err error) {
	counted, lines := 0, 0
	for values := json.NewDecoder(bytes.NewReader(text)); err == nil; {
		var value json.RawMessage
		if err = values.Decode(&value); err == nil {
			start := int(values.InputOffset()) - len(value)
			counted, lines = start, lines+bytes.Count(text[counted:start], []byte("\n"))
			documents = append(documents, document{text: value, above: lines})
		}
	}
	if errors.Is(err, io.EOF) {
		return documents, nil
	}
	documents, lines = nil, 0
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		piece, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("after line %d: %w", lines+1, err)
		}
		documents = append(documents, document{text: piece, above: lines})
		lines += bytes.Count(piece, []byte("\n")) + 1 // and the separator that ended it
	}
}
