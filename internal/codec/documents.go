package codec

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// MaxFileBytes bounds a file of documents.
const MaxFileBytes = 64 << 20

// Documents reads a file of YAML or JSON documents as an editor saved it, and returns each as JSON.
// It leaves out those that are empty, and refuses a key that is given twice.
func Documents(file io.Reader) (documents [][]byte, err error) {
	text, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err == nil && len(text) > MaxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", MaxFileBytes>>20)
	}
	if err == nil {
		text, err = withoutBOM(text)
	}
	if err != nil {
		return nil, err
	}
	pieces, err := split(text)
	for i, piece := range pieces {
		if len(bytes.TrimSpace(piece)) == 0 {
			continue
		}
		document, oddities, err := ToJSON(YAML, piece)
		if err = errors.Join(append(oddities, err)...); err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
		if string(document) != "null" {
			documents = append(documents, document)
		}
	}
	return documents, err
}

// EachDocument visits the documents of a file, of a folder's manifests, or of "-" for standard input.
// An error names the file and the document.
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
	documents, err := Documents(file)
	for i := 0; err == nil && i < len(documents); i++ {
		if err = visit(documents[i]); err != nil {
			err = fmt.Errorf("object %d: %w", i+1, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// OneDocument reads a file that must hold exactly one.
func OneDocument(path string) ([]byte, error) {
	var documents [][]byte
	if err := eachInFile(path, func(document []byte) error { documents = append(documents, document); return nil }); err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("%s must hold one object, and has %d documents", path, len(documents))
	}
	return documents[0], nil
}

// split cuts a stream of JSON values, or else of YAML documents.
func split(text []byte) (pieces [][]byte, err error) {
	for values := json.NewDecoder(bytes.NewReader(text)); err == nil; {
		var value json.RawMessage
		if err = values.Decode(&value); err == nil {
			pieces = append(pieces, value)
		}
	}
	if errors.Is(err, io.EOF) {
		return pieces, nil
	}
	pieces = nil
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		piece, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return pieces, nil
		} else if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece)
	}
}
