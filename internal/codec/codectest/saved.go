package codectest

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// AsSaved returns a text in the forms that editors give it, by their names. Its lines keep their numbers.
func AsSaved(text string) map[string][]byte {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(crlf))
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	return map[string][]byte{
		"plain": []byte(text), "BOM": []byte("\ufeff" + text), "CRLF": []byte(crlf), "UTF-16LE": little, "UTF-16BE": big,
		"no last newline": []byte(strings.TrimSuffix(text, "\n")), "an empty document last": []byte(text + "---\n# the end\n"),
	}
}
