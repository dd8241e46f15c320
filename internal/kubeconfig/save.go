package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/sudo"
)

// BackupSuffix names the copy of a file as it was before the last change.
const BackupSuffix = ".before-proa"

// Save writes the entry into a file, which it makes if need be. It changes nothing unless all else reads as before.
func (e Entry) Save(path string) (err error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	// This is how kubectl locks.
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another program is changing %s; if none is, remove %[1]s.lock", path)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close(), os.Remove(lock.Name())) }()

	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := e.edit(saved)
	if err != nil {
		return fmt.Errorf("%s is left as it was: %w", path, err)
	}
	if bytes.Equal(text, saved) {
		return nil
	}
	if len(saved) > 0 {
		if err := write(path+BackupSuffix, saved); err != nil {
			return err
		}
	}
	return write(path, text)
}

func (e Entry) edit(saved []byte) ([]byte, error) {
	text, err := codec.ReadText(bytes.NewReader(saved))
	if err != nil {
		return nil, err
	}
	before, err := decode(text)
	if err != nil {
		return nil, err
	}
	if text, err = e.into(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), before); err != nil {
		return nil, err
	}
	after, err := clientcmd.Load(text)
	if err != nil || (after.Contexts[e.Name] == nil) != (e.Config == nil) || !reflect.DeepEqual(e.without(before), e.without(after)) {
		return nil, errors.New("its layout cannot be edited safely: add what `proa kubeconfig` prints by hand")
	}
	return text, nil
}

func decode(text []byte) (*clientcmdapi.Config, error) {
	documents, err := codec.Documents(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, errors.New("it holds several documents, of which kubectl reads only the first")
	}
	return clientcmd.Load(bytes.Join(documents, nil))
}

func (e Entry) without(config *clientcmdapi.Config) *clientcmdapi.Config {
	delete(config.Clusters, e.Name)
	delete(config.AuthInfos, e.Name)
	delete(config.Contexts, e.Name)
	config.CurrentContext = ""
	return config
}

// What root makes in the home of the user who ran sudo must be that user's.
func makeFolder(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return handOver(path, os.Lchown)
}

func write(path string, text []byte) error {
	return datadir.WriteWith(path, func(file *os.File) error {
		_, err := file.Write(text)
		return errors.Join(err, handOver(path, func(_ string, uid, gid int) error { return file.Chown(uid, gid) }))
	})
}

func handOver(path string, chown func(path string, uid, gid int) error) error {
	if uid, gid, sudoed := sudo.Invoker(); sudoed {
		return chown(path, uid, gid)
	}
	return nil
}
