package rig

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// FilesHolding returns the files under a folder that hold a text, plainly or anywhere within base64.
func FilesHolding(dir, text string) (found []string, err error) {
	forms := [][]byte{[]byte(text)}
	for skipped := range 3 {
		whole := text[skipped:]
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(whole[:len(whole)/3*3])))
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(content, form) }) {
			found = append(found, path)
		}
		// A running cluster renames files, and pins namespaces to files that cannot be read.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) {
			return nil
		}
		return err
	})
	return found, err
}
