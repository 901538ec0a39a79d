package cell

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFloatEqualsStrconv(t *testing.T) {
	spellings := rapid.OneOf(
		rapid.StringMatching(`[-+]?[0-9]{1,20}(\.[0-9]{0,22})?([eE][-+]?[0-9]{1,3})?`),
		rapid.StringMatching(`0?\.0{0,20}[0-9]{1,19}`),
		rapid.Map(rapid.Float64(), func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }),
	)
	rapid.Check(t, func(t *rapid.T) {
		for _, s := range rapid.SliceOfN(spellings, 50, 50).Draw(t, "numbers") {
			expected, err := strconv.ParseFloat(s, 64)
			got, ok := ParseFloat([]byte(s + "12345678")[:len(s)], '.')
			if ok != (err == nil) || ok && math.Float64bits(got) != math.Float64bits(expected) {
				t.Fatalf("%q: got %v, %v, expected %v", s, got, ok, expected)
			}
		}
	})
}

func TestFloatRejects(t *testing.T) {
	for _, s := range []string{"", "-", ".", "e5", "1e", "1e+", "1_0", "0x1p3", "inf", "nan", "1.2.3", "--1", "1e999", "1 ", "1,5"} {
		if v, ok := ParseFloat([]byte(s), '.'); ok {
			t.Errorf("%q read as %v", s, v)
		}
	}
}

func TestAmounts(t *testing.T) {
	none := math.Inf(1)
	for s, expected := range map[string][2]float64{ // with a decimal point, and with a decimal comma
		"1,234": {1234, 1.234}, "1,234.5": {1234.5, none}, "1.234.567": {none, 1234567}, "0,123": {none, 0.123},
		"12,34,567": {1234567, none}, "1'234.5": {1234.5, none}, "1 234,5 €": {none, 1234.5}, "1234,567": {none, 1234.567},
		"($5)": {-5, -5}, "$-5": {-5, -5}, "-R$ 5": {-5, -5}, "5-": {-5, -5}, "−.5": {-0.5, none}, "1,5e3": {none, 1500},
		"1.1%": {0.011, none}, "1,2,3": {none, none}, "2024-01-02": {none, none}, "A5": {none, none}, "-5-": {none, none},
		"<5": {none, none}, "3+": {none, none}, "1 2": {none, none},
	} {
		for i, point := range []byte(".,") {
			got := none
			if a, ok := ParseAmount([]byte(s)); ok {
				if v, ok := a.Value(point); ok {
					got = v
				}
			}
			if got != expected[i] {
				t.Errorf("%q with %q: got %v, expected %v", s, point, got, expected[i])
			}
		}
	}
}

func FuzzCommonAmount(f *testing.F) {
	for _, s := range []string{"-$1,234.50", "1.234,5 €", "12.5%", "0,123", "-0", "1,234,5678", "12 kg", "kg12", "1234,567.5", "5."} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, unit := range []string{"", "$", "€", "%", "kg"} {
			for _, point := range []byte(".,") {
				if got, ok := ParseCommonAmount(Trim(b), point, unit); ok {
					a, shaped := ParseAmount(Trim(b))
					expected, ok := a.Value(point)
					if !shaped || !ok || math.Float64bits(got) != math.Float64bits(expected) || len(a.Unit) > 0 && string(a.Unit) != unit {
						t.Errorf("%q in %q with %q: got %v, expected %v", b, unit, point, got, expected)
					}
				}
			}
		}
	})
}

func FuzzPaddedDate(f *testing.F) {
	for _, s := range []string{"2024-01-31", "31.01.2024 18:30", "01/31/2024 23:59:60", "2024/01/31T24:00:01Z", "2024-01/31"} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var got, expected Date
		if got.parsePadded(b) && (!expected.parseGeneral(b) || got != expected) {
			t.Errorf("%q: got %v, expected %v", b, got, expected)
		}
	})
}

func TestDatesEqualPackageTime(t *testing.T) {
	layouts := map[string]Order{
		time.RFC3339: AnyOrder, "2006-01-02T15:04:05.000-0700": AnyOrder, time.DateTime: DayFirst, "2006/1/2": AnyOrder, "2006-01": AnyOrder,
		"02/01/2006 15:04": DayFirst, "1/2/06 3:04:05 PM": MonthFirst, "02.01.2006 15.04.05": DayFirst, "06-01-02": YearFirst,
		"2-Jan-06": AnyOrder, "Monday, January 2, 2006": AnyOrder, "Jan 2006": AnyOrder, time.RFC1123Z: MonthFirst, "2006-Jan-02": AnyOrder,
		"20060102T150405": AnyOrder, "20060102T1504Z0700": AnyOrder, "2006 Jan": AnyOrder, "2006-January": AnyOrder, "2006M01": AnyOrder,
	}
	rapid.Check(t, func(t *rapid.T) {
		when := time.Unix(rapid.Int64Range(-6e10, 2e11).Draw(t, "seconds"), 0).In(time.FixedZone("", 1800*rapid.IntRange(-20, 20).Draw(t, "zone")))
		for layout, order := range layouts {
			s := when.Format(layout)
			expected, err := time.Parse(layout, s)
			var d Date
			shaped := d.Parse([]byte(s))
			if got, ok := d.Seconds(order, POSIXFirstYear); err == nil && (!shaped || !ok || got-d.Offset != float64(expected.Unix())) {
				t.Fatalf("%q: got %v, %v, expected %v", s, got, shaped && ok, expected.Unix())
			}
		}
	})
}

func TestNotDates(t *testing.T) {
	for _, s := range []string{"1.2.10", "2023-02-29", "2024-13-01", "555-12-1234", "2024-01-02 25:00", "March", "Mars 1 2024", "192.168.1.1", "2024-01-02x",
		"2024M13", "2024Q5", "Q0 2024", "1/1000", "10/1000", "20240131", "20240131T2500", "2024 M"} {
		if d := new(Date); d.Parse([]byte(s)) {
			if v, ok := d.Seconds(DayFirst, POSIXFirstYear); ok {
				t.Errorf("%q read as %v", s, v)
			}
		}
	}
}

func TestPeriodsStartOnTheirFirstDay(t *testing.T) {
	expected := float64(time.Date(2015, time.October, 1, 0, 0, 0, 0, time.UTC).Unix())
	for _, s := range []string{"2015Q4", "2015-Q4", "2015 Q4", "Q4 2015", "10/2015", "2015M10", "2015 OCT"} {
		var d Date
		isDate := d.Parse([]byte(s))
		if got, ok := d.Seconds(AnyOrder, POSIXFirstYear); !isDate || !ok || got != expected {
			t.Errorf("%q: got %v, %v", s, got, isDate && ok)
		}
	}
}

func TestDurationsEqualPackageTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(60, 1e7).Draw(t, "seconds")
		days, hours, minutes, seconds := n/86400, n/3600, n/60%60, n%60
		for s, expected := range map[string]float64{
			(time.Duration(n) * time.Second).String():                               float64(n),
			fmt.Sprintf("-%d:%02d:%02d", hours, minutes, seconds):                   -float64(n),
			fmt.Sprintf("%d:%02d.25", n/60, seconds):                                float64(n) + 0.25,
			fmt.Sprintf("%d days %02d:%02d:%02d", days, hours%24, minutes, seconds): float64(n),
			fmt.Sprintf("-1 day, %d:%02d:%02d", hours%24, minutes, seconds):         float64(n%86400 - 86400),
			fmt.Sprintf("P%dDT%dH%dM%d.5S", days, hours%24, minutes, seconds):       float64(n) + 0.5,
			fmt.Sprintf("%d hrs %d min", hours, minutes):                            float64(n - seconds),
		} {
			if got, twoFields, ok := ParseDuration([]byte(s)); !ok || twoFields || got != expected {
				t.Fatalf("%q: got %v, %v, expected %v", s, got, ok, expected)
			}
		}
	})
	for _, s := range []string{"", "-", "5", "P1D", "PT", "1:2", "1:60", "1:00:00:00", "3D", "5 miles", "1m 2h", "12 months", "1h 30"} {
		if v, _, ok := ParseDuration([]byte(s)); ok {
			t.Errorf("%q read as %v", s, v)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, s := range []string{"37:30", "-1 days +23:00:00", "PT1H30.5M", "1h 30m", "1:23.45"} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		v, _, ok := ParseDuration(b)
		if clock, isClock := ParseClock(b); ok && (math.IsInf(v, 0) || math.IsNaN(v) || isClock && clock != v) {
			t.Errorf("%q: got %v", b, v)
		}
	})
}

func TestClock(t *testing.T) {
	for s, expected := range map[string]float64{"0:01": 60, "12:00 am": 0, "12:30:01.5 PM": 45001.5, "18.00.00": 64800, "18.00": -1, "1:2": -1, "13:00 pm": -1, "9:60": -1} {
		if got, ok := ParseClock([]byte(s)); ok != (expected >= 0) || ok && got != expected {
			t.Errorf("%q: got %v, %v", s, got, ok)
		}
	}
}
