package podlog

import (
	"bytes"
	"time"
)

// record is one line of a log file in the CRI's format: "TIME STREAM TAGS TEXT\n".
type record struct {
	time time.Time
	// text ends in a newline, unless the runtime split a long line and the rest follows.
	text []byte
}

// parse reads one line of a log file, with its newline. The result shares memory with line.
func parse(line []byte) (r record, ok bool) {
	stamp, rest, _ := bytes.Cut(line, []byte(" "))
	stream, rest, _ := bytes.Cut(rest, []byte(" "))
	tags, text, complete := bytes.Cut(rest, []byte(" "))
	at, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil || !complete || string(stream) != "stdout" && string(stream) != "stderr" {
		return record{}, false
	}
	if tag, _, _ := bytes.Cut(tags, []byte(":")); string(tag) == "P" {
		text = bytes.TrimSuffix(text, []byte("\n"))
	}
	return record{at, text}, true
}

// Line returns a line of standard output as a log file holds it.
func Line(at time.Time, text string) string {
	return at.UTC().Format(time.RFC3339Nano) + " stdout F " + text + "\n"
}
