package httpapi

import (
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/proa-run/proa/internal/codec"
)

// chunkBytes is the size of a write to the connection, and the least that is worth compressing.
const chunkBytes = 128 << 10

var (
	chunks      = sync.Pool{New: func() any { return new([chunkBytes]byte) }}
	compressors = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return w
	}}
)

// answerWriter holds the start of a body back until its size shows whether to compress it.
type answerWriter struct {
	c     *call
	code  int
	chunk *[chunkBytes]byte
	used  int
	// out is nil until the header is sent.
	out io.Writer
	err error
}

func (c *call) begin(code int, format codec.Format) *answerWriter {
	c.w.Header().Set("Content-Type", string(format))
	c.addWarnings()
	return &answerWriter{c: c, code: code, chunk: chunks.Get().(*[chunkBytes]byte)}
}

func (a *answerWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && a.err == nil; {
		if a.used == chunkBytes {
			a.spill()
		}
		n := copy(a.chunk[a.used:], rest)
		a.used, rest = a.used+n, rest[n:]
	}
	return len(data), a.err
}

func (a *answerWriter) spill() {
	if w := &a.c.w; a.out == nil {
		a.out = w
		if strings.Contains(a.c.r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Add("Vary", "Accept-Encoding")
			compressor := compressors.Get().(*gzip.Writer)
			compressor.Reset(w)
			a.out = compressor
		}
		w.WriteHeader(a.code)
	}
	_, a.err = a.out.Write(a.chunk[:a.used])
	a.used = 0
}

// Close sends the rest. A failure means that the client has left, so there is nobody to tell.
func (a *answerWriter) Close() {
	if w := &a.c.w; a.out == nil {
		w.Header().Set("Content-Length", strconv.Itoa(a.used))
		w.WriteHeader(a.code)
		a.out = w
	}
	a.spill()
	if compressor, ok := a.out.(*gzip.Writer); ok {
		_ = compressor.Close()
		compressor.Reset(nil)
		compressors.Put(compressor)
	}
	chunks.Put(a.chunk)
}
