// Package unpack decompresses streams, and reads them ahead of their use.
package unpack

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	bufferBytes   = 32 << 10
	maxZstdWindow = 128 << 20 // what the zstd command accepts by default
)

// A Codec is a kind of compression.
type Codec uint8

// The codecs.
const (
	None Codec = iota
	Gzip
	Zstd
	Bzip2
)

// Detect returns the compression of a file that begins with head.
func Detect(head []byte) Codec {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")):
		return Zstd
	case len(head) >= 10 && string(head[:3]) == "BZh" && (string(head[4:10]) == "1AY&SY" || head[4] == 0x17):
		return Bzip2
	}
	return None
}

// Open returns a reader that decompresses r. The number of bytes that it has
// consumed from r is a function of the number that it has returned.
func (c Codec) Open(r io.Reader) (io.ReadCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewReader(bufio.NewReaderSize(r, bufferBytes))
	case Zstd:
		// More goroutines make this decoder slower.
		d, err := zstd.NewReader(bufio.NewReader(r), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	case Bzip2:
		r = bzip2.NewReader(bufio.NewReaderSize(r, bufferBytes))
	}
	return io.NopCloser(r), nil
}
