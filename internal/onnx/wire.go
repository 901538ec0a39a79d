package onnx

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of onnx.proto, by message.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpset, modelMetadata = 1, 2, 7, 8, 14

	opsetDomain, opsetVersion = 1, 2
	entryKey, entryValue      = 1, 2

	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeOp, nodeAttribute, nodeDomain        = 1, 2, 4, 5, 7

	attributeName, attributeInt, attributeString, attributeInts, attributeStrings, attributeType = 1, 3, 4, 8, 9, 20

	tensorDims, tensorType, tensorStrings, tensorName, tensorRawData = 1, 2, 6, 8, 9

	valueName, valueType, valueDoc  = 1, 2, 3
	typeTensor, shapeDim            = 1, 1
	tensorElementType, tensorShape  = 1, 2
	dimensionValue, dimensionSymbol = 1, 2
)

// The values of AttributeProto.AttributeType.
const typeInt, typeString, typeInts, typeStrings = 2, 3, 7, 8

// A message is an encoded protocol buffer. Its methods append one field.
type message []byte

func (m message) addInt(field protowire.Number, v int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
}

func (m message) addString(field protowire.Number, v string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) addBytes(field protowire.Number, v []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

// Attributes are the encoded attributes of a node. The zero value has none, and the methods append one.
type Attributes []byte

func (a Attributes) add(name string, kind int, value message) Attributes {
	return Attributes(message(a).addBytes(nodeAttribute, value.addString(attributeName, name).addInt(attributeType, kind)))
}

// Int appends an integer attribute.
func (a Attributes) Int(name string, v int) Attributes {
	return a.add(name, typeInt, message{}.addInt(attributeInt, v))
}

// Text appends a string attribute.
func (a Attributes) Text(name, v string) Attributes {
	return a.add(name, typeString, message{}.addString(attributeString, v))
}

// Ints appends a list of integers.
func (a Attributes) Ints(name string, values []int) Attributes {
	var list message
	for _, v := range values {
		list = list.addInt(attributeInts, v)
	}
	return a.add(name, typeInts, list)
}

// Texts appends a list of strings.
func (a Attributes) Texts(name string, values []string) Attributes {
	var list message
	for _, v := range values {
		list = list.addString(attributeStrings, v)
	}
	return a.add(name, typeStrings, list)
}

// encodeFloats returns the raw data of a tensor whose element type is Float or Double.
func encodeFloats[T float32 | float64](element Type, values []T) (data []byte) {
	for _, v := range values {
		if element == Float {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
		} else {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(v)))
		}
	}
	return data
}

// encodeValueInfo describes an input or output. A negative dimension is the number of rows.
func encodeValueInfo(name, doc string, element Type, dims []int) message {
	var shape message
	for _, dim := range dims {
		dimension := message{}.addInt(dimensionValue, dim)
		if dim < 0 {
			dimension = message{}.addString(dimensionSymbol, "rows")
		}
		shape = shape.addBytes(shapeDim, dimension)
	}
	tensor := message{}.addInt(tensorElementType, int(element)).addBytes(tensorShape, shape)
	return message{}.addString(valueName, name).addBytes(valueType, message{}.addBytes(typeTensor, tensor)).addString(valueDoc, doc)
}
