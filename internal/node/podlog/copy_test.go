package podlog

import (
	"bytes"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const sample = `2030-01-01T00:00:01Z stdout F one
2030-01-01T00:00:02.5Z stderr P tw
2030-01-01T00:00:02.6Z stderr F o
torn by a crash
2030-01-01T00:00:03Z stdout F 
2030-01-01T00:00:04Z stdout F  four stdout F
2030-01-01T00:00:05Z stdout F not yet whol`

var now = time.Date(2030, 1, 1, 0, 0, 10, 0, time.UTC)

func read(t testing.TB, log string, o options) string {
	var out strings.Builder
	if err := copyLog(&out, strings.NewReader(log), o, nil); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOptions(t *testing.T) {
	for query, want := range map[string]string{
		"":                               "one\ntwo\n\n four stdout F\n",
		"tailLines=0":                    "",
		"tailLines=2":                    "\n four stdout F\n",
		"tailLines=99":                   "one\ntwo\n\n four stdout F\n",
		"limitBytes=5":                   "one\nt",
		"sinceSeconds=6":                 " four stdout F\n",
		"sinceTime=2030-01-01T00:00:02Z": "two\n\n four stdout F\n",
		"timestamps=true&limitBytes=70":  "2030-01-01T00:00:01.000000000Z one\n2030-01-01T00:00:02.500000000Z two\n",
	} {
		values, _ := url.ParseQuery(query)
		o, err := parseOptions(values, now)
		if err != nil {
			t.Fatal(err)
		}
		if got := read(t, sample, o); got != want {
			t.Errorf("?%s gives %q, want %q", query, got, want)
		}
	}
}

func TestBadOptionIsNamed(t *testing.T) {
	for name, value := range map[string]string{"tailLines": "-1", "limitBytes": "0", "follow": "maybe", "sinceTime": "today", "sinceSeconds": "1.5"} {
		if _, err := parseOptions(url.Values{name: {value}}, now); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("%s=%s gives %v", name, value, err)
		}
	}
}

func TestTailOfLinesLongerThanABlock(t *testing.T) {
	long := strings.Repeat("x", 3*blockSize)
	log := Line(now, "first") + Line(now, long) + Line(now, "last")
	if got := read(t, log, options{tailLines: 2, limitBytes: math.MaxInt64}); got != long+"\nlast\n" {
		t.Errorf("got %d bytes, want %d", len(got), len(long)+6)
	}
}

func TestFollowJoinsARecordWrittenInPiecesAndDrainsAtTheEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.log")
	writer, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = writer.Close() }()
	reader, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	rest := bytes.NewBufferString(Line(now, "one") + Line(now, "two"))
	var out strings.Builder
	err = copyLog(&out, reader, options{follow: true, tailLines: -1, limitBytes: math.MaxInt64}, func() bool {
		_, err := writer.Write(rest.Next(7))
		return err == nil && rest.Len() > 0
	})
	if err != nil || out.String() != "one\ntwo\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func FuzzCopyLog(f *testing.F) {
	f.Add(sample, uint8(2), uint16(9))
	f.Add("2030-01-01T00:00:01+01:00 stdout P:x \n\n  \n", uint8(1), uint16(0))
	f.Fuzz(func(t *testing.T, log string, tail uint8, limit uint16) {
		all := read(t, log, options{tailLines: -1, limitBytes: math.MaxInt64})
		if got := read(t, log, options{tailLines: int64(tail), limitBytes: math.MaxInt64}); !strings.HasSuffix(all, got) || strings.Count(got, "\n") > int(tail) {
			t.Errorf("the last %d lines of %q are not %q", tail, all, got)
		}
		if got := read(t, log, options{tailLines: -1, limitBytes: int64(limit)}); got != all[:min(len(all), int(limit))] {
			t.Errorf("the first %d bytes of %q are not %q", limit, all, got)
		}
		text := strings.ReplaceAll(log, "\n", " ")
		if got := read(t, Line(now, text), options{tailLines: -1, limitBytes: math.MaxInt64}); len(text) < maxRecord/2 && got != text+"\n" {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}
