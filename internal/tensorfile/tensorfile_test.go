package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func encodeSample(t *testing.T) []byte {
	t.Helper()
	f, err := New("linear", map[string]int{"rows": 7})
	if err != nil {
		t.Fatal(err)
	}
	Put(f, "weight", []float64{1, -2.5, 3, 1e-300}, 2, 2)
	Put(f, "empty", []float32{})
	Put(f, "index", []int32{5, 9})
	var encoded bytes.Buffer
	if err := f.Encode(&encoded); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func TestRoundTrip(t *testing.T) {
	f, err := Decode(encodeSample(t))
	if err != nil {
		t.Fatal(err)
	}
	weight, _ := Get[float64](f, "weight", 4)
	description, _ := Description[map[string]int](f)
	if f.Kind != "linear" || description["rows"] != 7 || !slices.Equal(weight, []float64{1, -2.5, 3, 1e-300}) {
		t.Errorf("read %s, %v, %v", f.Kind, description, weight)
	}
	if _, err := Get[float32](f, "weight", -1); err == nil {
		t.Error("read float64 values as float32")
	}
	if _, err := Get[int32](f, "index", 3); err == nil {
		t.Error("accepted a tensor of another size")
	}
}

func TestEveryTruncationAndChangedByteIsRefused(t *testing.T) {
	original := encodeSample(t)
	for i := range original {
		if _, err := Decode(original[:i]); !errors.Is(err, ErrForeign) {
			t.Fatalf("the first %d bytes give %v", i, err)
		}
		changed := slices.Clone(original)
		changed[i] ^= 1
		if _, err := Decode(changed); err == nil {
			t.Fatalf("accepted a change at byte %d", i)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	later := bytes.Replace(encodeSample(t), fmt.Appendf(nil, `version":"%d"`, Version), []byte(`version":"9"`), 1)
	if _, err := Decode(later); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
