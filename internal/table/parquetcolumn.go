package table

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/descent/descent/internal/table/cell"
)

// A parquetColumn says what the stored values of a flat Parquet column mean.
type parquetColumn struct {
	typedColumn
	index     int
	valueKind Kind // of each stored value: Text for strings and booleans
	isString  bool
	unsigned  bool
	float16   bool
	interval  bool
	decimals  int // digits after the point
	// A stored integer times multiplier over divisor is the value.
	multiplier, divisor float64
	zone                *time.Location // of a timestamp that has one
	err                 error          // why the values cannot be read
}

// newParquetColumn marks as omitted a column that is nested, or of a binary type.
func newParquetColumn(c *parquet.Column) parquetColumn {
	if !c.Leaf() || c.Repeated() {
		return parquetColumn{name: c.Name(), omitted: true}
	}
	column := parquetColumn{name: c.Name(), index: c.Index(), valueKind: Number, divisor: 1, multiplier: 1}
	var logical parquetformat.LogicalTypeValue
	if t := c.Type().LogicalType(); t != nil {
		logical = t.Value
	}
	switch t := logical.(type) {
	case *parquetformat.NullType:
		column.valueKind = Empty
	case *parquetformat.IntType:
		column.unsigned = !t.IsSigned
	case *parquetformat.Float16Type:
		column.float16 = true
	case *parquetformat.DecimalType:
		const maxScale = 100
		column.omitted = t.Scale < 0 || t.Scale >= maxScale
		column.decimals, column.divisor = int(t.Scale), math.Pow10(int(t.Scale))
	case *parquetformat.DateType:
		column.valueKind, column.multiplier = Time, cell.SecondsPerDay
	case *parquetformat.TimestampType:
		column.valueKind, column.divisor = Time, getUnitsPerSecond(t.Unit)
	case *parquetformat.TimeType:
		column.valueKind, column.divisor = Clock, getUnitsPerSecond(t.Unit)
	case *parquetformat.EnumType:
		column.valueKind, column.isString, column.categorical = Text, true, true
	case nil, *parquetformat.StringType:
		column.applyPhysicalType(c.Type())
	default:
		column.omitted = true
	}
	return column
}

func (c *parquetColumn) applyPhysicalType(t parquet.Type) {
	switch converted := t.ConvertedType(); {
	case converted != nil && *converted == deprecated.Interval:
		c.interval, c.unit = true, UnitDuration
	case t.Kind() == parquet.Boolean:
		c.valueKind, c.hasBooleans = Text, true
	case t.Kind() == parquet.Int96:
		c.valueKind = Time
	case t.Kind() == parquet.ByteArray || t.Kind() == parquet.FixedLenByteArray:
		c.valueKind, c.isString = Text, true
	}
}

// applyArrowType adds what the writer's own schema says.
func (c *parquetColumn) applyArrowType(t arrowType) {
	c.categorical = c.categorical || t.categorical
	switch {
	case t.duration && (c.valueKind == Clock || c.valueKind == Number && t.unitsPerSecond > 0):
		c.valueKind, c.unit, c.divisor = Number, UnitDuration, cmp.Or(t.unitsPerSecond, c.divisor)
	case t.timeZone != "" && t.timeZone != "UTC" && c.valueKind == Time:
		c.zone, c.err = loadTimeZone(t.timeZone)
	}
}

// declaredKind is Empty for strings, whose kind is inferred unless they are categorical.
func (c *parquetColumn) declaredKind() Kind {
	switch {
	case c.categorical:
		return Text
	case c.isString:
		return Empty
	}
	return c.valueKind
}

func getUnitsPerSecond(unit parquetformat.TimeUnit) float64 {
	switch unit.Value.(type) {
	case *parquetformat.MilliSeconds:
		return 1e3
	case *parquetformat.MicroSeconds:
		return 1e6
	}
	return 1e9
}

// readNumbers converts the values from first on, which are numbers, dates or times.
func (c *parquetColumn) readNumbers(dst []float64, data *encoding.Values, first int) {
	switch data.Kind() {
	case encoding.Double:
		copy(dst, data.Double()[first:][:len(dst)])
	case encoding.Float:
		convertToFloat64(dst, data.Float()[first:])
	case encoding.Int32:
		if c.unsigned {
			convertToFloat64(dst, data.Uint32()[first:])
		} else {
			convertToFloat64(dst, data.Int32()[first:])
		}
	case encoding.Int64:
		if c.unsigned {
			convertToFloat64(dst, data.Uint64()[first:])
		} else {
			convertToFloat64(dst, data.Int64()[first:])
		}
	case encoding.Int96:
		const unixJulianDay = 2440588
		for i, v := range data.Int96()[first:][:len(dst)] {
			dst[i] = (float64(v[2])-unixJulianDay)*cell.SecondsPerDay + float64(uint64(v[1])<<32|uint64(v[0]))/1e9
		}
	default:
		for i := range dst {
			dst[i] = c.decodeBytes(getBytes(data, first+i))
		}
		return
	}
	if c.divisor != 1 || c.multiplier != 1 {
		for i := range dst {
			dst[i] = dst[i] * c.multiplier / c.divisor
		}
	}
	if c.zone != nil {
		convertToLocalTime(dst, c.zone)
	}
}

func convertToFloat64[T int32 | uint32 | int64 | uint64 | float32](dst []float64, src []T) {
	for i, v := range src[:len(dst)] {
		dst[i] = float64(v)
	}
}

func getBytes(data *encoding.Values, i int) []byte {
	if data.Kind() == encoding.ByteArray {
		b, offsets := data.ByteArray()
		return b[offsets[i]:offsets[i+1]]
	}
	b, size := data.FixedLenByteArray()
	return b[i*size : (i+1)*size]
}

// decodeBytes reads a half-precision float, an interval, or a decimal in big-endian two's complement.
func (c *parquetColumn) decodeBytes(b []byte) float64 {
	if c.float16 {
		return decodeFloat16(binary.LittleEndian.Uint16(b))
	}
	if c.interval {
		const daysPerMonth = 30 // as in DuckDB and PostgreSQL
		months, days, milliseconds := binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint32(b[8:])
		return (daysPerMonth*float64(months)+float64(days))*cell.SecondsPerDay + float64(milliseconds)/1e3
	}
	var n int64
	if len(b) > 0 && b[0] >= 0x80 {
		n = -1
	}
	// The quotient is correctly rounded if both the integer and the power of ten are exact in a float64.
	const maxExactPowerOfTen, maxBeforeShift = 22, maxExactInteger >> 8
	isExact := c.decimals <= maxExactPowerOfTen
	for _, digit := range b {
		isExact = isExact && n < maxBeforeShift && n > -maxBeforeShift
		n = n<<8 | int64(digit)
	}
	if isExact {
		return float64(n) / c.divisor
	}
	unscaled := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	v, _ := strconv.ParseFloat(unscaled.String()+"e-"+strconv.Itoa(c.decimals), 64)
	return v
}

func decodeFloat16(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	v := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		v = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		v = math.Inf(1)
	case exponent == 31:
		return math.NaN()
	}
	return math.Copysign(v, -float64(bits>>15)+0.5)
}

// readCell sets out to value i, and formats any label in labelBuffer.
func (c *parquetColumn) readCell(out *typedCell, data *encoding.Values, i int, labelBuffer []byte) {
	*out = typedCell{kind: c.valueKind, unit: c.unit}
	storage := data.Kind()
	switch {
	case c.isString:
		out.text = getBytes(data, i)
		return
	case storage == encoding.Boolean:
		out.text = strconv.AppendBool(labelBuffer, data.Boolean()[i/8]>>(i%8)&1 == 1)
		return
	}
	var value [1]float64
	c.readNumbers(value[:], data, i)
	out.value = value[0]
	switch {
	case c.valueKind != Number:
	case storage == encoding.Float:
		out.text = strconv.AppendFloat(labelBuffer, out.value, 'f', -1, 32)
	case c.decimals > 0:
		out.text = strconv.AppendFloat(labelBuffer, out.value, 'f', c.decimals, 64)
	case storage == encoding.Int64 && c.unsigned:
		out.text = strconv.AppendUint(labelBuffer, data.Uint64()[i], 10)
	case storage == encoding.Int64 && c.divisor == 1:
		out.text = strconv.AppendInt(labelBuffer, data.Int64()[i], 10)
	}
}

// countValues returns how many values data can hold.
func countValues(data *encoding.Values) int {
	content, offsets := data.Data()
	switch data.Kind() {
	case encoding.Boolean:
		return 8 * len(content)
	case encoding.Int32, encoding.Float:
		return len(content) / 4
	case encoding.Int64, encoding.Double:
		return len(content) / 8
	case encoding.Int96:
		return len(data.Int96())
	case encoding.ByteArray:
		return max(0, len(offsets)-1)
	case encoding.FixedLenByteArray:
		_, size := data.FixedLenByteArray()
		return len(content) / max(1, size)
	}
	return 0
}
