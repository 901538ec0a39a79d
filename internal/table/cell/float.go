package cell

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"sync"
)

const (
	maxDigits     = 19 // a uint64 holds any number of this many
	maxExactPower = 22 // a float64 holds ten to this power
	maxPower      = 80 // of ten, in the table of wide powers
)

var exactPowers = [maxExactPower + 1]float64{
	1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

var integerPowers = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// ParseFloat reads all of b as a finite decimal number with an optional sign and
// exponent, and point as its decimal mark. It rounds as strconv does.
func ParseFloat(b []byte, point byte) (float64, bool) {
	if len(b) == 0 {
		return 0, false
	}
	// Signs are unpredictable in most data, so they take no branch.
	var sign uint64
	var start int
	if b[0] == '-' {
		sign = 1 << 63
	}
	if (b[0]-'+')&^2 == 0 {
		start = 1
	}
	var mantissa uint64
	i := start
	for ; i < len(b) && isDigit(b[i]); i++ {
		mantissa = mantissa*10 + uint64(b[i]-'0')
	}
	digits, power := i-start, 0
	if i < len(b) && b[i] == point {
		first := i + 1
		mantissa, i = appendDigits(mantissa, b, first)
		digits, power = digits+i-first, first-i
	}
	if digits == 0 {
		return 0, false
	}
	if i < len(b) {
		exponent, ok := readExponent(b[i:])
		if !ok {
			return 0, false
		}
		power += exponent
	}
	if digits <= maxDigits || digits < 2*maxDigits && digits-countLeadingZeros(b[start:], point) <= maxDigits {
		if v, ok := scaleByPowerOfTen(mantissa, power); ok {
			return math.Float64frombits(math.Float64bits(v) | sign), true
		}
	}
	return parseWithStrconv(b, point)
}

// appendDigits extends mantissa by the digits at b[i:], up to eight at a time,
// and returns where they end.
func appendDigits(mantissa uint64, b []byte, i int) (uint64, int) {
	const zeros, ones = 0x3030303030303030, 0x0101010101010101
	for i+8 <= cap(b) {
		word := binary.LittleEndian.Uint64(b[i:i+8:cap(b)]) ^ zeros
		others := (word + 0x76*ones | word) & (0x80 * ones)
		n := min(bits.TrailingZeros64(others)/8, len(b)-i)
		word <<= uint(64 - 8*n)
		word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		mantissa = mantissa*integerPowers[n] + word*(10000<<32+1)>>32
		if n < 8 {
			return mantissa, i + n
		}
		i += 8
	}
	for ; i < len(b) && isDigit(b[i]); i++ {
		mantissa = mantissa*10 + uint64(b[i]-'0')
	}
	return mantissa, i
}

func readExponent(b []byte) (int, bool) {
	if len(b) < 2 || b[0]|0x20 != 'e' {
		return 0, false
	}
	sign, digits := 1, b[1:]
	if (b[1]-'+')&^2 == 0 {
		sign, digits = ','-int(b[1]), b[2:] // the comma lies between the two signs
	}
	exponent := 0
	for _, c := range digits {
		if !isDigit(c) {
			return 0, false
		}
		exponent = min(exponent*10+int(c-'0'), 1<<20)
	}
	return sign * exponent, len(digits) > 0
}

func countLeadingZeros(b []byte, point byte) int {
	n := 0
	for _, c := range b {
		if c == '0' {
			n++
		} else if c != point {
			break
		}
	}
	return n
}

// scaleByPowerOfTen returns mantissa × 10^power correctly rounded, unless that takes more
// than one multiplication to be sure of.
func scaleByPowerOfTen(mantissa uint64, power int) (float64, bool) {
	switch {
	case mantissa == 0:
		return 0, true
	case power < -maxPower || power > maxPower:
		return 0, false
	case mantissa >= 1e14 || power < -maxExactPower || power > maxExactPower:
		// The limit keeps a column of 15 to 17 digits on one side of this branch.
		return scaleWide(mantissa, power)
	case power < 0:
		return float64(int64(mantissa)) / exactPowers[-power], true
	}
	return float64(int64(mantissa)) * exactPowers[power], true
}

// scaleWide multiplies by the first 64 bits of the power (Lemire, "Number
// parsing at a gigabyte per second", 2021). The product's high word is below
// the exact value by less than 2, which matters only next to a tie.
func scaleWide(mantissa uint64, power int) (float64, bool) {
	p := WidePowers()[power+maxPower]
	shift := bits.LeadingZeros64(mantissa)
	high, _ := bits.Mul64(mantissa<<(shift&63), p.mantissa)
	dropped := 10 + high>>63
	half := uint64(1) << (dropped - 1)
	if high&(2*half-1)-(half-1) <= 1 {
		return 0, false
	}
	rounded := (high>>(dropped-1) + 1) >> 1
	// Adding the leading bit into the exponent also absorbs a carry out of rounding.
	exponent := uint64(p.exponent-shift+1074) + dropped
	return math.Float64frombits(exponent<<52 + rounded), true
}

// A WidePower is a power of ten as mantissa × 2^(exponent-64), rounded down.
type WidePower struct {
	mantissa uint64
	exponent int
}

// WidePowers returns the powers of ten from -80 to 80.
var WidePowers = sync.OnceValue(func() *[2*maxPower + 1]WidePower {
	var table [2*maxPower + 1]WidePower
	one, ten := big.NewFloat(1), big.NewFloat(10)
	exact := new(big.Float).SetPrec(4 * maxPower).SetInt64(1)
	split := func(f *big.Float) WidePower {
		exponent := f.MantExp(nil)
		mantissa, _ := new(big.Float).SetMantExp(f, 64-exponent).Uint64()
		return WidePower{mantissa, exponent}
	}
	for i := range maxPower + 1 {
		table[maxPower+i] = split(exact)
		table[maxPower-i] = split(new(big.Float).SetPrec(64).SetMode(big.ToZero).Quo(one, exact))
		exact.Mul(exact, ten)
	}
	return &table
})

func parseWithStrconv(b []byte, point byte) (float64, bool) {
	var buf [32]byte
	text := append(buf[:0], b...)
	if i := bytes.IndexByte(text, point); i >= 0 {
		text[i] = '.'
	}
	v, err := strconv.ParseFloat(string(text), 64)
	return v, err == nil
}
