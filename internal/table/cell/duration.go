package cell

const (
	secondsPerMinute = 60
	secondsPerHour   = 3600
)

// ParseDuration reads the trimmed cell b as elapsed seconds: 37:30:15, 1:23.45,
// 2 days 01:30:00, 1h 30m or PT1H30M. A cell such as 37:30 is read as hours and
// minutes, and sets twoFields, since it could be minutes and seconds.
func ParseDuration(b []byte) (seconds float64, twoFields, ok bool) {
	if len(b) > maxDateBytes {
		return 0, false, false
	}
	c := cursor{rest: b}
	sign := 1.0
	if c.consume('-') {
		sign = -1
	}
	if c.consume('P') {
		seconds, ok = c.readISODuration()
		return sign * seconds, false, ok
	}
	seconds, terms := c.readDurationTerms()
	if len(c.rest) == 0 {
		return sign * seconds, false, terms > 0
	}
	// Python and pandas write minus one hour as "-1 day, 23:00:00" and "-1 days +23:00:00".
	c.consume('+')
	clock, twoFields, ok := c.readElapsedClock()
	if terms > 0 {
		return sign*seconds + clock, false, ok
	}
	return sign * clock, twoFields, ok
}

// readDurationTerms reads terms such as 2 days or 30m, each with a smaller unit than the last.
func (c *cursor) readDurationTerms() (seconds float64, terms int) {
	units := [...]float64{SecondsPerDay, secondsPerHour, secondsPerHour, secondsPerMinute, secondsPerMinute, 1, 1}
	for previous := 0; ; terms++ {
		start := c.rest
		whole, digits := c.readNumber()
		value := float64(whole) + c.readFraction()
		c.skip(" ")
		if digits == 0 || len(c.rest) == 0 || c.rest[0] < 'a' { // 30M and 3D are not durations
			c.rest = start
			return seconds, terms
		}
		unit := c.readWord(1, "days", "hours", "hrs", "minutes", "mins", "seconds", "secs")
		if unit <= previous {
			c.rest = start
			return seconds, terms
		}
		seconds += value * units[unit-1]
		previous = unit
		c.skip(", ")
	}
}

// readElapsedClock reads the rest of the cell as h:mm:ss, m:ss.f or h:mm, where the first field has no limit.
func (c *cursor) readElapsedClock() (seconds float64, twoFields, ok bool) {
	total, digits := c.readNumber()
	fields := 1
	ok = digits > 0
	for ; c.consume(':'); fields++ {
		value, digits := c.readNumber()
		total = total*60 + value
		ok = ok && digits == 2 && value < 60
	}
	twoFields = fields == 2 && len(c.rest) == 0
	seconds = float64(total) + c.readFraction()
	if twoFields {
		seconds *= secondsPerMinute
	}
	return seconds, twoFields, ok && (fields == 2 || fields == 3) && len(c.rest) == 0
}

// readISODuration reads what follows the P of an ISO 8601 duration. It must have a time part, since P1D may be a code.
func (c *cursor) readISODuration() (seconds float64, ok bool) {
	term := func(designator byte, unit float64) bool {
		start := c.rest
		whole, digits := c.readNumber()
		value := float64(whole) + c.readFraction()
		if digits == 0 || !c.consume(designator) {
			c.rest = start
			return false
		}
		seconds += value * unit
		return true
	}
	term('D', SecondsPerDay)
	if !c.consume('T') {
		return 0, false
	}
	hasHours := term('H', secondsPerHour)
	hasMinutes := term('M', secondsPerMinute)
	hasSeconds := term('S', 1)
	return seconds, (hasHours || hasMinutes || hasSeconds) && len(c.rest) == 0
}
