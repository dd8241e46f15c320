// Package screen lays out text for a terminal. What users wrote stays text: no control character
// of theirs gets through.
package screen

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Page collects lines.
type Page struct {
	strings.Builder
	// All asks for everything, and not for what fits one screen.
	All    bool
	Colour bool
}

// Style is a terminal's code for a look.
type Style int

// The styles.
const (
	Bold   Style = 1
	Dim    Style = 2
	Red    Style = 31
	Green  Style = 32
	Yellow Style = 33
)

// Styled is text that is ready for the terminal.
type Styled string

// In returns text in a style, if the page has colour.
func (p *Page) In(style Style, text string) Styled {
	if !p.Colour {
		return Styled(Plain(text))
	}
	return Styled(fmt.Sprintf("\x1b[%dm%s\x1b[0m", style, Plain(text)))
}

// Line adds a line. The format is trusted, and strings among the arguments are not.
func (p *Page) Line(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = Plain(text)
		}
	}
	fmt.Fprintf(p, format+"\n", args...)
}

// Plain returns text as one line, with what cannot be printed spelled as in Go.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			plain.WriteByte(' ')
		case unicode.IsPrint(r):
			plain.WriteRune(r)
		default:
			plain.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return plain.String()
}

// Limit returns the items to show, and the rest.
func Limit[T any](p *Page, items []T, most int) (shown, hidden []T) {
	if p.All || len(items) <= most {
		return items, nil
	}
	return items[:most], items[most:]
}

// Cut shortens text to at most so many characters.
func Cut(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// Some words a list, of which it names at most three.
func Some(names []string) string {
	if len(names) <= 3 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
}

// ShellWord spells text so that it can be pasted into a shell.
func ShellWord(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./-", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
