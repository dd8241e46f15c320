package screen_test

import (
	"testing"

	"github.com/proa-run/proa/internal/screen"
)

func TestUsersTextStaysText(t *testing.T) {
	const hostile, shown = "a\x1b[2J\u009b\u202e\r\nb é", `a\x1b[2J\u009b\u202e  b é`
	p := &screen.Page{Colour: true}
	if p.Line("%s %s", hostile, p.In(screen.Red, hostile)); p.String() != shown+" \x1b[31m"+shown+"\x1b[0m\n" {
		t.Errorf("got %q", p.String())
	}
	if got := screen.ShellWord("it's; rm"); got != `'it'\''s; rm'` {
		t.Errorf("got %s", got)
	}
}

func TestClosest(t *testing.T) {
	names := []string{"frontend", "settings", "settings-v2", "db"}
	for word, want := range map[string]string{"fronted": "frontend", "setings": "settings", "front": "frontend", "DB": "db", "cache": "", "db": ""} {
		if got := screen.Closest(word, names); got != want {
			t.Errorf("%s is taken for %q, not %q", word, got, want)
		}
	}
}
