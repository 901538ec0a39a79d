package fitted

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/descent/descent/internal/tensorfile"
)

func readFixtures(f *testing.F) [][]byte {
	f.Helper()
	paths, _ := filepath.Glob("../../model/testdata/v*/*.safetensors")
	var files [][]byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		files = append(files, data)
	}
	if len(files) == 0 {
		f.Fatal("no stored models")
	}
	return files
}

// exerciseModel calls every method that the commands do.
func exerciseModel(m *Model) {
	d := m.Description()
	m.Parameters()
	m.SupportedRanges()
	d.Schema.NewLevelIndex(d.Schema.Classes)
	p := m.AcquirePredictor()
	if d.Schema.Indexed {
		p.AppendIndexed(&p.Rows, []int32{0, 3}, []float64{1, 2})
	} else {
		_ = p.Append(&p.Rows, make([]float64, len(d.Schema.Inputs)), slices.Repeat([]string{"very good"}, len(d.Schema.Inputs))...) // a term may be undefined at 0
	}
	z := p.Outputs()
	d.Loss.Evaluate(make([]float64, len(z)), z, []float64{0}, nil)
	if classes := len(d.Schema.Classes); classes > 0 {
		d.Loss.Kind.Probabilities(make([]float64, classes), z, 1)
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range readFixtures(f) {
		f.Add(data)
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		if m, err := Decode(data); err == nil {
			exerciseModel(m)
		}
	})
}

// FuzzDescription mutates files that have a valid checksum, as a faulty writer would.
func FuzzDescription(f *testing.F) {
	var originals []*tensorfile.File
	for i, data := range readFixtures(f) {
		file, err := tensorfile.Decode(data)
		if err != nil {
			f.Fatal(err)
		}
		description, _ := tensorfile.Description[json.RawMessage](file)
		originals = append(originals, file)
		f.Add(uint8(i), []byte(description), "", []byte{})
		f.Add(uint8(i), []byte(description), tensorLevelSizes, []byte{1, 200})
	}
	f.Fuzz(func(t *testing.T, fixtureIndex uint8, description []byte, replaced string, contents []byte) {
		original := originals[int(fixtureIndex)%len(originals)]
		file, err := tensorfile.New(original.Kind, json.RawMessage(description))
		if err != nil {
			return
		}
		for _, name := range original.Names() {
			replacement := map[bool][]byte{true: contents}[name == replaced]
			copyTensor[float32](file, original, name, replacement)
			copyTensor[float64](file, original, name, replacement)
			copyTensor[int32](file, original, name, replacement)
			copyTensor[uint8](file, original, name, replacement)
		}
		var encoded bytes.Buffer
		if err := file.Encode(&encoded); err != nil {
			t.Fatal(err)
		}
		if m, err := Decode(encoded.Bytes()); err == nil {
			exerciseModel(m)
		}
	})
}

func copyTensor[E tensorfile.Element](to, from *tensorfile.File, name string, replacement []byte) {
	values, err := tensorfile.Get[E](from, name, -1)
	if err != nil {
		return
	}
	if replacement != nil {
		values = values[:0]
		for _, v := range replacement {
			values = append(values, E(int8(v)))
		}
	}
	tensorfile.Put(to, name, values)
}
