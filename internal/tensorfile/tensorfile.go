// Package tensorfile stores models and checkpoints as safetensors files with a
// kind, a format version, a JSON description and a checksum in their metadata.
package tensorfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"github.com/descent/descent/internal/safefile"
)

// Version is the format that this release writes. It reads all up to it.
const Version = 2

// LanguageModel is the kind of a language model's file, which loaders of other kinds name in their errors.
const LanguageModel = "language-model"

const (
	keyKind        = "descent.kind"
	keyVersion     = "descent.version"
	keyDescription = "descent.description"
	keyChecksum    = "descent.crc32c"

	// maxDescriptionBytes keeps the header, with its escapes, under the 100 MB that
	// safetensors readers accept.
	maxDescriptionBytes = 40 << 20
)

// The causes for which a file is refused.
var (
	ErrForeign     = errors.New("not a model or checkpoint")
	ErrCorrupt     = errors.New("damaged")
	ErrNewerFormat = errors.New("upgrade descent")
)

// Element is a type that a tensor can hold.
type Element interface {
	float32 | float64 | int32 | uint8
}

// A File is a set of named tensors and a description of what they mean.
type File struct {
	Kind        string // such as "linear" or "checkpoint"
	Version     int    // the format that it was written in
	description string
	tensors     map[string]safetensors.TensorView
}

// New starts a file whose description is stored as JSON.
func New[D any](kind string, description D) (*File, error) {
	text, err := json.Marshal(description)
	if err != nil {
		return nil, fmt.Errorf("describing the %s file: %w", kind, err)
	}
	if len(text) > maxDescriptionBytes {
		return nil, fmt.Errorf("the %s file's description takes %d bytes, over the limit of %d", kind, len(text), maxDescriptionBytes)
	}
	return &File{Kind: kind, Version: Version, description: string(text), tensors: map[string]safetensors.TensorView{}}, nil
}

// Description decodes what was given to New.
func Description[D any](f *File) (D, error) {
	var description D
	if err := json.Unmarshal([]byte(f.description), &description); err != nil {
		return description, fmt.Errorf("unreadable description: %w", err)
	}
	return description, nil
}

// Put adds a tensor that may alias values, which must not change while f is in use.
// Without a shape they are a vector.
func Put[E Element](f *File, name string, values []E, shape ...int) {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	sizes := make([]uint64, len(shape))
	for i, n := range shape {
		sizes[i] = uint64(n)
	}
	view, err := safetensors.NewTensorView(dataTypeOf[E](), sizes, encodeValues(values))
	if err != nil {
		panic(fmt.Sprintf("tensorfile: %s: %v", name, err))
	}
	f.tensors[name] = view
}

// Get returns a copy of a tensor's values. Their number must be count, unless count is negative.
func Get[E Element](f *File, name string, count int) ([]E, error) {
	values, err := View[E](f, name, count)
	return slices.Clone(values), err
}

// View is [Get] without the copy. The values must not be changed, and keep the whole file in memory.
func View[E Element](f *File, name string, count int) ([]E, error) {
	view, ok := f.tensors[name]
	if !ok || view.DType() != dataTypeOf[E]() {
		return nil, fmt.Errorf("no %v tensor named %q", dataTypeOf[E](), name)
	}
	values := decodeValues[E](view.Data())
	if count >= 0 && len(values) != count {
		return nil, fmt.Errorf("tensor %q has %d values, not %d", name, len(values), count)
	}
	return values, nil
}

// Names lists the tensors in sorted order.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.tensors)) }

func dataTypeOf[E Element]() safetensors.DType {
	switch any(*new(E)).(type) {
	case float32:
		return safetensors.F32
	case float64:
		return safetensors.F64
	case int32:
		return safetensors.I32
	default:
		return safetensors.U8
	}
}

func (f *File) computeChecksum() string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprintf(sum, "%s\n%s\n", f.Kind, f.description)
	for _, name := range f.Names() {
		view := f.tensors[name]
		fmt.Fprintf(sum, "%s %v %v\n", name, view.DType(), view.Shape())
		sum.Write(view.Data())
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// Encode writes the file's bytes.
func (f *File) Encode(w io.Writer) error {
	return safetensors.SerializeToWriter(f.tensors, map[string]string{
		keyKind:        f.Kind,
		keyVersion:     strconv.Itoa(Version),
		keyDescription: f.description,
		keyChecksum:    f.computeChecksum(),
	}, w)
}

// Save replaces path atomically.
func (f *File) Save(path string) error { return safefile.Write(path, f.Encode) }

// Decode verifies and parses a file's bytes, which it retains.
func Decode(data []byte) (*File, error) {
	_, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return nil, fmt.Errorf("%w: it is truncated, or not a safetensors file", ErrForeign)
	}
	metadata := header.Metadata()
	version, err := strconv.Atoi(metadata[keyVersion])
	if err != nil || version < 1 {
		return nil, fmt.Errorf("%w: a safetensors file that descent did not write", ErrForeign)
	}
	if version > Version {
		return nil, fmt.Errorf("written in format %d, and this release reads up to %d: %w", version, Version, ErrNewerFormat)
	}
	contents, err := safetensors.Deserialize(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	f := &File{Kind: metadata[keyKind], Version: version, description: metadata[keyDescription], tensors: map[string]safetensors.TensorView{}}
	for _, tensor := range contents.Tensors() {
		f.tensors[tensor.Name] = tensor.TensorView
	}
	if f.computeChecksum() != metadata[keyChecksum] {
		return nil, fmt.Errorf("%w: its checksum does not match its contents", ErrCorrupt)
	}
	return f, nil
}

// Load reads and checks the file at path.
func Load(path string) (*File, error) {
	return LoadAs(path, func(f *File) (*File, error) { return f, nil })
}

// LoadAs is [Load], and then builds what the file holds. Every error names the path.
func LoadAs[M any](path string, build func(*File) (*M, error)) (m *M, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f, err := Decode(data)
	if err == nil {
		m, err = build(f)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}
