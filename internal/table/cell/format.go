package cell

import (
	"math"
	"time"
)

// SecondsPerDay converts between days and the seconds in which dates and times are held.
const SecondsPerDay = 24 * 60 * 60

// AppendTime formats seconds since 1970 as an ISO date, with the time of day unless it is midnight.
func AppendTime(dst []byte, seconds float64) []byte {
	if math.Mod(seconds, SecondsPerDay) == 0 {
		return appendSeconds(dst, seconds, time.DateOnly)
	}
	return appendSeconds(dst, seconds, "2006-01-02 15:04:05.999999")
}

// AppendClock formats seconds since midnight as a time of day.
func AppendClock(dst []byte, seconds float64) []byte {
	return appendSeconds(dst, seconds, "15:04:05.999999")
}

func appendSeconds(dst []byte, seconds float64, layout string) []byte {
	return time.UnixMicro(int64(math.Round(seconds*1e6))).UTC().AppendFormat(dst, layout)
}
