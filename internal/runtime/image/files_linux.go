package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// machines maps GOARCH to what an executable for it says.
var machines = map[string]elf.Machine{
	"386": elf.EM_386, "amd64": elf.EM_X86_64, "arm": elf.EM_ARM, "arm64": elf.EM_AARCH64,
	"loong64": elf.EM_LOONGARCH, "ppc64le": elf.EM_PPC64, "riscv64": elf.EM_RISCV, "s390x": elf.EM_S390,
}

// fromFiles makes an image of one layer. The same files give the same ID.
func fromFiles(layer func() io.Reader, entrypoint []string, fileName string) ([]source, error) {
	id, _, err := v1.SHA256(layer())
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		Config:       v1.Config{Entrypoint: entrypoint},
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{id}},
	})
	src := source{config: config, layers: []opener{func() (io.ReadCloser, error) { return io.NopCloser(layer()), nil }}}
	if fileName != "" {
		src.names = []string{strings.ToLower(fileName)}
	}
	return []source{src}, err
}

// fromExecutable makes an image that holds the program, as its entry point, and /tmp.
func fromExecutable(file *io.SectionReader, fileName string) ([]source, error) {
	if err := checkStatic(file); err != nil {
		return nil, err
	}
	inside := cmp.Or(fileName, "app")
	taken := []string{".", "..", "dev", "etc", "proc", "sys", "tmp", "var"}
	if slices.Contains(taken, inside) || strings.Contains(inside, "/") || strings.HasPrefix(inside, whiteoutPrefix) {
		return nil, fmt.Errorf("a container cannot have its program at %q: rename the file", "/"+inside)
	}
	var head bytes.Buffer
	w := tar.NewWriter(&head)
	if err := errors.Join(
		w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}),
		w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: inside, Mode: 0o755, Size: file.Size()}),
	); err != nil {
		return nil, err
	}
	// A tar pads each file to a whole block, and ends with two empty ones.
	const block = 512
	tail := make([]byte, -file.Size()&(block-1)+2*block)
	return fromFiles(func() io.Reader {
		return io.MultiReader(bytes.NewReader(head.Bytes()), reread(file), bytes.NewReader(tail))
	}, []string{"/" + inside}, fileName)
}

func checkStatic(file io.ReaderAt) error {
	f, err := elf.NewFile(file)
	if err != nil {
		return fmt.Errorf("the executable is damaged or cut short: %w", err)
	}
	if want, known := machines[runtime.GOARCH]; known && f.Machine != want {
		return fmt.Errorf("the executable is for %s, and this node is %s", strings.TrimPrefix(f.Machine.String(), "EM_"), runtime.GOARCH)
	}
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(io.LimitReader(segment.Open(), 256))
			return fmt.Errorf("the executable is dynamically linked and needs %q: link it statically (in Go, with CGO_ENABLED=0), "+
				"or load a root directory that also holds its libraries", bytes.TrimRight(loader, "\x00"))
		}
	}
	if f.Entry == 0 {
		return errors.New("it is a library or an object file, not an executable")
	}
	return nil
}
