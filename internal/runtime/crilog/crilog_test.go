package crilog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// FuzzCopy checks that the records give back exactly what was written, however it arrived.
func FuzzCopy(f *testing.F) {
	f.Add([]byte("one\r\n\ntwo stderr F \x00\xff\nunfinished"), 1, true)
	f.Add([]byte("x"), maxText, false)
	f.Add([]byte("x"), 3*maxText+1, false)
	f.Fuzz(func(t *testing.T, part []byte, times int, slowly bool) {
		if times < 0 || times > 1<<18 || len(part)*times > 1<<18 {
			t.Skip()
		}
		output := bytes.Repeat(part, times)
		in := iotest.DataErrReader(bytes.NewReader(output))
		if slowly {
			in = iotest.OneByteReader(in)
		}
		path := filepath.Join(t.TempDir(), "made/0.log")
		log, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(log.Copy("stdout", in), log.Close()); err != nil {
			t.Fatal(err)
		}
		records, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		for line := range strings.Lines(string(records)) {
			fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
			if _, err := time.Parse(time.RFC3339Nano, fields[0]); err != nil || fields[1] != "stdout" || len(fields[3]) > maxText {
				t.Fatalf("bad record %q", line)
			}
			got.WriteString(fields[3] + map[string]string{"F": "\n", "P": ""}[fields[2]])
		}
		if got.String() != string(output) {
			t.Errorf("got %q, want %q", got.String(), output)
		}
	})
}

func TestAFailingDiskDoesNotBlockTheWriter(t *testing.T) {
	log, err := Open(filepath.Join(t.TempDir(), "0.log"))
	if err := errors.Join(err, log.Close()); err != nil {
		t.Fatal(err)
	}
	output := strings.NewReader(strings.Repeat("line\n", maxText))
	if err := log.Copy("stdout", output); err == nil || output.Len() > 0 {
		t.Errorf("got the error %v, with %d bytes unread", err, output.Len())
	}
}
