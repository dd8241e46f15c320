package profile

import (
	"bytes"
	"errors"
	"fmt"

	configv1 "k8s.io/kube-scheduler/config/v1"
	kjson "sigs.k8s.io/json"

	"github.com/proa-run/proa/internal/codec"
)

// File is upstream's KubeSchedulerConfiguration.
type File = configv1.KubeSchedulerConfiguration

const fileKind = "KubeSchedulerConfiguration"

// Read reads a file of YAML or JSON. The empty path stands for the defaults.
func Read(path string) (*File, error) {
	if path == "" {
		return &File{}, nil
	}
	file := &File{}
	return file, codec.OneDocument(path, func(text []byte) error {
		err := decodeStrictly(text, file)
		if version := configv1.SchemeGroupVersion.String(); (err == nil || file.Kind != "") && (file.APIVersion != version || file.Kind != fileKind) {
			err = fmt.Errorf("apiVersion and kind must be %s and %s, not %q and %q", version, fileKind, file.APIVersion, file.Kind)
		}
		return err
	})
}

// decodeStrictly refuses unknown fields, which are mostly misspelt ones.
func decodeStrictly(text []byte, into any) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	oddities, err := kjson.UnmarshalStrict(text, into)
	if err != nil {
		return err
	}
	return errors.Join(oddities...)
}
