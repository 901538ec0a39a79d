package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
)

// maxHeaderSize is the limit of the safetensors format.
const maxHeaderSize = 100_000_000

// ReadHeader returns the kind, version and description of the file at path. It reads no tensor, and so verifies no checksum.
func ReadHeader(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var size uint64
	var header struct {
		Metadata map[string]string `json:"__metadata__"`
	}
	if binary.Read(file, binary.LittleEndian, &size) != nil || size > maxHeaderSize ||
		json.NewDecoder(io.LimitReader(file, int64(size))).Decode(&header) != nil || header.Metadata[keyKind] == "" {
		return nil, fmt.Errorf("%s is not a model or checkpoint", path)
	}
	version, _ := strconv.Atoi(header.Metadata[keyVersion])
	return &File{Kind: header.Metadata[keyKind], Version: version, description: header.Metadata[keyDescription]}, nil
}
