//go:build linux

package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  text: |\n    café\n    " + name + "\n"
}

func TestApplyReadsFilesAsPeopleSaveThem(t *testing.T) {
	c := newCluster(t)
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			must(t, err)
			return encoded
		}
	}
	saved := map[string]func(string) string{
		"bom":     func(text string) string { return "\ufeff" + text },
		"crlf":    crlf,
		"utf16le": utf16(unicode.LittleEndian),
		"utf16be": utf16(unicode.BigEndian),
		"empties": func(text string) string { return "---\n---\n# only a comment\n---\n" + text + "---\n\n---\n" },
	}
	folder := filepath.Join(c.home, "my manifests, mine")
	writeFile(t, filepath.Join(folder, "README.md"), "Not a manifest.")
	for name, save := range saved {
		writeFile(t, filepath.Join(folder, name+".yaml"), save(configMap(name+"-1")+"---\n"+configMap(name+"-2")))
	}

	wantText(t, c.proa("up", "--detach", "--apply", folder), "configmap/bom-1 created")
	texts := c.get("configmaps", "{.items[*].data.text}")
	for name := range saved {
		wantText(t, texts, fmt.Sprintf("café\n%[1]s-1\n café\n%[1]s-2\n", name))
	}
	wantText(t, c.kubectl("apply", "-f", writeFile(t, filepath.Join(c.home, "same.yaml"), configMap("bom-1"))), "unchanged")

	c.proa("down")
	piped := c.proaCommand("up", "--detach", "--apply", "-")
	piped.Stdin = strings.NewReader(configMap("piped"))
	wantText(t, succeed(t, piped), "configmap/piped created")
}

func TestApplyNamesAMistakeAndStoresNothing(t *testing.T) {
	c := newCluster(t)
	folder := filepath.Join(c.home, "manifests")
	writeFile(t, filepath.Join(folder, "a.yaml"), configMap("sound"))
	writeFile(t, filepath.Join(folder, "b.yaml"), "apiVersion: v1\nkind: ConfigMap\n\tmetadata: {}\n")
	c.refuseUp([]string{"--apply", folder}, "b.yaml", "line 3")
	if names := c.up().kubectl("get", "configmaps", "-o", "name"); strings.Contains(names, "sound") {
		t.Errorf("the sound file was applied:\n%s", names)
	}
}
