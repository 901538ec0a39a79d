// Package onnx writes ONNX models: node by node with a [Builder], or from an ir graph with a [Translator].
package onnx

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	irVersion, standardOpset = 9, 20
	mlDomain, mlOpset        = "ai.onnx.ml", 2
	producer                 = "descent"
	// internalPrefix starts the name of every value that is no input or output.
	internalPrefix = "descent/"
)

// Type is the element type of a tensor.
type Type int

// The element types, numbered as in TensorProto.DataType.
const (
	Float  Type = 1
	Int64  Type = 7
	String Type = 8
	Double Type = 11
)

// A Value is the name of a tensor in the graph.
type Value string

// An UnsupportedError names what has no ONNX form.
type UnsupportedError struct{ Feature string }

func (e *UnsupportedError) Error() string { return "ONNX cannot hold " + e.Feature }

// A Builder collects a graph. It keeps its first error for [Builder.Encode]. The zero value is empty.
type Builder struct {
	graph, metadata message
	valueCount      int
	declared        map[string]bool  // the names of inputs and outputs
	shared          map[string]Value // nodes and small constants, by their encoding
	batchInput      Value            // an input whose first dimension is the number of rows
	usesML          bool
	err             error
}

func (b *Builder) fail(format string, args ...any) Value {
	if b.err == nil {
		b.err = &UnsupportedError{fmt.Sprintf(format, args...)}
	}
	return ""
}

func (b *Builder) declare(name string) {
	if name == "" || strings.HasPrefix(name, internalPrefix) || b.declared[name] {
		b.fail("the name %q, which is empty, reserved, or that of another input or output", name)
	}
	if b.declared == nil {
		b.declared = map[string]bool{}
	}
	b.declared[name] = true
}

// Input declares an input. A first dimension of ir.Batch is the number of rows.
func (b *Builder) Input(name, doc string, element Type, dims ...int) Value {
	b.declare(name)
	b.graph = b.graph.addBytes(graphInput, encodeValueInfo(name, doc, element, dims))
	if b.batchInput == "" && len(dims) > 0 && dims[0] < 0 {
		b.batchInput = Value(name)
	}
	return Value(name)
}

// Output declares v as an output.
func (b *Builder) Output(v Value, name, doc string, element Type, dims ...int) {
	b.declare(name)
	b.graph = b.graph.addBytes(graphNode, message{}.addString(nodeOp, "Identity").addString(nodeInput, string(v)).addString(nodeOutput, name))
	b.graph = b.graph.addBytes(graphOutput, encodeValueInfo(name, doc, element, dims))
}

// AddMetadata adds a property of the model.
func (b *Builder) AddMetadata(key, value string) {
	b.metadata = b.metadata.addBytes(modelMetadata, message{}.addString(entryKey, key).addString(entryValue, value))
}

func (b *Builder) newValue() Value {
	b.valueCount++
	return Value(internalPrefix + strconv.Itoa(b.valueCount))
}

// intern returns the value of an earlier, equal definition, or else calls define with a new value.
func (b *Builder) intern(definition message, define func(v Value)) Value {
	const maxSharedBytes = 256
	if v, found := b.shared[string(definition)]; found {
		return v
	}
	v := b.newValue()
	define(v)
	if b.shared == nil {
		b.shared = map[string]Value{}
	}
	if len(definition) <= maxSharedBytes {
		b.shared[string(definition)] = v
	}
	return v
}

// Apply adds a node without attributes.
func (b *Builder) Apply(op string, inputs ...Value) Value { return b.ApplyWith(op, nil, inputs...) }

// ApplyWith adds a node, and returns its first output.
func (b *Builder) ApplyWith(op string, attributes Attributes, inputs ...Value) Value {
	node := slices.Concat(message{}.addString(nodeOp, op), message(attributes))
	for _, input := range inputs {
		node = node.addString(nodeInput, string(input))
	}
	return b.intern(node, func(v Value) {
		complete := node.addString(nodeOutput, string(v))
		switch op {
		case "LabelEncoder":
			complete, b.usesML = complete.addString(nodeDomain, mlDomain), true
		case "StringSplit": // its second output is mandatory
			complete = complete.addString(nodeOutput, string(b.newValue()))
		}
		b.graph = b.graph.addBytes(graphNode, complete)
	})
}

func (b *Builder) addConstant(element Type, data message, dims []int) Value {
	tensor := data.addInt(tensorType, int(element))
	for _, dim := range dims {
		tensor = tensor.addInt(tensorDims, dim)
	}
	return b.intern(tensor, func(v Value) { b.graph = b.graph.addBytes(graphInitializer, tensor.addString(tensorName, string(v))) })
}

// Floats returns a constant whose element type is Float or Double.
func (b *Builder) Floats[T float32 | float64](element Type, values []T, dims ...int) Value {
	return b.addConstant(element, message{}.addBytes(tensorRawData, encodeFloats(element, values)), dims)
}

// Number returns a scalar Double.
func (b *Builder) Number(v float64) Value { return b.Floats(Double, []float64{v}) }

func (b *Builder) addIntegers(values []int, dims ...int) Value {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(v))
	}
	return b.addConstant(Int64, message{}.addBytes(tensorRawData, data), dims)
}

// Int returns a scalar Int64.
func (b *Builder) Int(v int) Value { return b.addIntegers([]int{v}) }

// Ints returns a vector of Int64.
func (b *Builder) Ints(values ...int) Value { return b.addIntegers(values, len(values)) }

// Text returns a scalar String.
func (b *Builder) Text(v string) Value { return b.Texts([]string{v}) }

// Texts returns a constant of element type String.
func (b *Builder) Texts(values []string, dims ...int) Value {
	var data message
	for _, v := range values {
		data = data.addString(tensorStrings, v)
	}
	return b.addConstant(String, data, dims)
}

// Cast converts the elements of v.
func (b *Builder) Cast(v Value, element Type) Value {
	return b.ApplyWith("Cast", Attributes{}.Int("to", int(element)), v)
}

// Reshape gives v other dimensions, of which one may be −1.
func (b *Builder) Reshape(v Value, dims ...int) Value { return b.Apply("Reshape", v, b.Ints(dims...)) }

// Concat joins values along an axis.
func (b *Builder) Concat(axis int, values ...Value) Value {
	return b.ApplyWith("Concat", Attributes{}.Int("axis", axis), values...)
}

// Expand broadcasts v to the given dimensions, of which the first may be ir.Batch.
func (b *Builder) Expand(v Value, dims ...int) Value {
	if len(dims) == 0 || dims[0] >= 0 {
		return b.Apply("Expand", v, b.Ints(dims...))
	}
	return b.Apply("Expand", v, b.Concat(0, b.countRows(), b.Ints(dims[1:]...)))
}

// countRows returns the number of rows as a vector of one Int64.
func (b *Builder) countRows() Value {
	if b.batchInput == "" {
		return b.fail("a result for each row without any input that has rows")
	}
	return b.ApplyWith("Shape", Attributes{}.Int("end", 1), b.batchInput)
}

func encodeHeader() message {
	return message{}.addInt(modelIRVersion, irVersion).addString(modelProducer, producer)
}

// HasSignature reports whether prefix is the start of a model that this package encoded.
func HasSignature(prefix []byte) bool { return bytes.HasPrefix(prefix, encodeHeader()) }

// Encode returns the bytes of the model. An error is an [*UnsupportedError].
func (b *Builder) Encode() ([]byte, error) {
	model := encodeHeader().addBytes(modelOpset, message{}.addString(opsetDomain, "").addInt(opsetVersion, standardOpset))
	if b.usesML {
		model = model.addBytes(modelOpset, message{}.addString(opsetDomain, mlDomain).addInt(opsetVersion, mlOpset))
	}
	model = append(model, b.metadata...).addBytes(modelGraph, slices.Clip(b.graph).addString(graphName, producer))
	if len(model) >= math.MaxInt32 {
		b.fail("a model of %d bytes, since a protocol buffer must be under 2 GiB", len(model))
	}
	if b.err != nil {
		return nil, b.err
	}
	return model, nil
}
