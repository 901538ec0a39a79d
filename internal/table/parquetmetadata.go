package table

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	_ "time/tzdata" // a static binary may run where there is no time zone database

	"github.com/parquet-go/parquet-go"
)

// An arrowType is what Arrow or pandas records about a column and Parquet's own types cannot express.
type arrowType struct {
	categorical    bool
	duration       bool
	unitsPerSecond float64 // of a duration; 0 if the Parquet type gives it
	timeZone       string
}

// readArrowTypes returns the types that the file's metadata declare, by column name.
func readArrowTypes(file *parquet.File) (map[string]arrowType, error) {
	if encoded, ok := file.Lookup("ARROW:schema"); ok {
		message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errArrowSchema, err)
		}
		return parseArrowSchema(message)
	}
	if encoded, ok := file.Lookup("pandas"); ok {
		return parsePandasSchema(encoded), nil
	}
	return nil, nil
}

var errArrowSchema = errors.New("invalid Arrow schema")

// parsePandasSchema reads the metadata of fastparquet, which writes no Arrow schema.
func parsePandasSchema(encoded string) map[string]arrowType {
	var schema struct {
		Columns []struct {
			Name     string `json:"field_name"`
			Type     string `json:"pandas_type"`
			Metadata struct {
				TimeZone string `json:"timezone"`
			} `json:"metadata"`
		} `json:"columns"`
	}
	// Unmarshal skips a member of another type, such as a numeric name, and decodes the rest.
	_ = json.Unmarshal(replaceNonFinite([]byte(encoded)), &schema)
	types := map[string]arrowType{}
	for _, c := range schema.Columns {
		types[c.Name] = arrowType{categorical: c.Type == "categorical", duration: strings.HasPrefix(c.Type, "timedelta"), timeZone: c.Metadata.TimeZone}
	}
	return types
}

// Field indices and enum values of Arrow's Message.fbs and Schema.fbs.
const (
	arrowMessageHeader     = 2
	arrowSchemaFields      = 1
	arrowFieldName         = 0
	arrowFieldTypeID       = 2
	arrowFieldType         = 3
	arrowFieldDictionary   = 4
	arrowTimestampTimeZone = 1
	arrowDurationUnit      = 0

	arrowTimestampID = 10
	arrowDurationID  = 18
)

var arrowUnitsPerSecond = [...]float64{1, 1e3, 1e6, 1e9}

// parseArrowSchema reads an IPC message that holds a schema.
func parseArrowSchema(message []byte) (map[string]arrowType, error) {
	message = bytes.TrimPrefix(message, []byte("\xff\xff\xff\xff"))
	b := &flatBuffer{data: message[min(offsetSize, len(message)):]} // after the length
	fields := b.follow(b.findField(b.follow(b.findField(b.readUint(0, offsetSize), arrowMessageHeader)), arrowSchemaFields))
	types := map[string]arrowType{}
	for i := int64(0); fields != 0 && i < b.readUint(fields, offsetSize) && !b.invalid; i++ {
		field := b.follow(fields + offsetSize*(i+1))
		details := b.follow(b.findField(field, arrowFieldType))
		t := arrowType{categorical: b.findField(field, arrowFieldDictionary) != 0}
		switch b.readScalar(field, arrowFieldTypeID, 1, 0) {
		case arrowTimestampID:
			t.timeZone = b.readString(details, arrowTimestampTimeZone)
		case arrowDurationID:
			const milliseconds = 1
			unit := b.readScalar(details, arrowDurationUnit, 2, milliseconds)
			if unit >= int64(len(arrowUnitsPerSecond)) {
				return nil, errArrowSchema
			}
			t.duration, t.unitsPerSecond = true, arrowUnitsPerSecond[unit]
		}
		types[b.readString(field, arrowFieldName)] = t
	}
	if b.invalid {
		return nil, errArrowSchema
	}
	return types, nil
}

const offsetSize = 4

// A flatBuffer reads FlatBuffers tables. Position 0 stands for an absent table or field.
type flatBuffer struct {
	data      []byte
	invalid   bool  // a read was out of bounds
	textBytes int64 // returned so far
}

func (b *flatBuffer) readBytes(position, length int64) []byte {
	if position < 0 || position+length > int64(len(b.data)) {
		b.invalid = true
		return nil
	}
	return b.data[position : position+length]
}

func (b *flatBuffer) readUint(position, size int64) (value int64) {
	for i, c := range b.readBytes(position, size) {
		value |= int64(c) << (8 * i)
	}
	return value
}

// follow returns the position that the offset at the given position refers to.
func (b *flatBuffer) follow(position int64) int64 {
	if position == 0 {
		return 0
	}
	return position + b.readUint(position, offsetSize)
}

// findField returns the position of a table's field.
func (b *flatBuffer) findField(table, index int64) int64 {
	if table == 0 {
		return 0
	}
	vtable, entry := table-int64(int32(b.readUint(table, offsetSize))), 4+2*index
	if entry >= b.readUint(vtable, 2) {
		return 0
	}
	if offset := b.readUint(vtable+entry, 2); offset != 0 {
		return table + offset
	}
	return 0
}

func (b *flatBuffer) readScalar(table, index, size, defaultValue int64) int64 {
	if position := b.findField(table, index); position != 0 {
		return b.readUint(position, size)
	}
	return defaultValue
}

func (b *flatBuffer) readString(table, index int64) string {
	position := b.follow(b.findField(table, index))
	if position == 0 {
		return ""
	}
	// Fields may share a string, but not so often that the result outgrows the input.
	const maxExpansion = 16
	length := b.readUint(position, offsetSize)
	b.textBytes += length
	b.invalid = b.invalid || b.textBytes > maxExpansion*int64(len(b.data))
	return string(b.readBytes(position+offsetSize, length))
}

// loadTimeZone accepts an IANA name or a fixed offset such as +01:00.
func loadTimeZone(name string) (*time.Location, error) {
	if t, err := time.Parse("-07:00", name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	return time.LoadLocation(name)
}

// convertToLocalTime adds to each of the seconds since 1970 the zone's offset at that instant.
func convertToLocalTime(values []float64, zone *time.Location) {
	var start, end, offset float64
	for i, v := range values {
		if v < start || v >= end {
			t := time.Unix(int64(math.Floor(v)), 0).In(zone)
			_, seconds := t.Zone()
			first, last := t.ZoneBounds()
			start, end, offset = float64(first.Unix()), float64(last.Unix()), float64(seconds)
			if last.IsZero() {
				end = math.Inf(1)
			}
		}
		values[i] = v + offset
	}
}
