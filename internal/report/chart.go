package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/num"
)

// A Chart is some series against two axes. It is left out if none has a point to show.
type Chart struct {
	Title, Caption string
	X, Y           Axis
	Series         []Series
	// Heatmap shades the background like a contour map. It needs both axes to have a range.
	Heatmap *Heatmap
	Marker  *Marker
}

// A Marker is a vertical line with a label.
type Marker struct {
	X     float64 `json:"x"`
	Label string  `json:"label"`
}

// Unit is how the values of an axis are written. The empty one writes plain numbers.
type Unit string

// The units.
const (
	Percent Unit = "percent" // of fractions
	Date    Unit = "date"    // of days since 1970
)

// An Axis spans its series, unless it has a range.
type Axis struct {
	Label string `json:"label"`
	// Log asks for a logarithmic axis, where the values are positive and far enough apart to need one.
	Log     bool    `json:"log"`
	Integer bool    `json:"whole"` // its values are counts
	Unit    Unit    `json:"unit,omitempty"`
	Range   numbers `json:"range,omitempty"`
}

// Style is how a series is drawn.
type Style string

// The styles. Line, Dashed and Reference need an X that ascends.
const (
	Line      Style = "line"
	Dashed    Style = "dashed"
	Reference Style = "reference" // dashed and grey
	Curve     Style = "curve"     // a line through points in any order
	Dots      Style = "dots"
	Path      Style = "path" // joined dots, with a ring on the first and a disc on the last
)

// A Series is points in order. One that is not finite is left out.
type Series struct {
	Name  string  `json:"name"`
	Style Style   `json:"style"`
	X     numbers `json:"x"`
	Y     numbers `json:"y"`
}

// Add appends a point.
func (s *Series) Add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// A Heatmap is values on a square grid over the axes, along X first.
type Heatmap struct {
	Side   int
	Values []float64
}

// A plot is a chart as the page's script takes it.
type plot struct {
	X      Axis     `json:"x"`
	Y      Axis     `json:"y"`
	Series []Series `json:"series"`
	Marker *Marker  `json:"marker,omitempty"`
	Side   int      `json:"side,omitempty"`
	Ranks  []int    `json:"ranks,omitempty"`
}

func (c Chart) write(m *htmlBuilder) {
	if p := c.toPlot(); len(p.Series) > 0 {
		m.plots = append(m.plots, p)
		m.writef("<div class=card><h3>%s</h3><p class=caption>%s</p><div class=chart role=img aria-label=\"%[1]s\"></div></div>\n", c.Title, c.Caption)
	}
}

func (c Chart) toPlot() plot {
	p := plot{X: c.X, Y: c.Y, Marker: c.Marker}
	p.X.Log = c.X.Log && c.needsLog(func(s Series) numbers { return s.X })
	p.Y.Log = c.Y.Log && c.needsLog(func(s Series) numbers { return s.Y })
	for _, s := range c.Series {
		shown := Series{Name: s.Name, Style: s.Style}
		for i, x := range s.X {
			if y := s.Y[i]; p.X.canShow(x) && p.Y.canShow(y) {
				shown.Add(x, y)
			}
		}
		if len(shown.X) > 0 {
			p.Series = append(p.Series, shown)
		}
	}
	if c.Heatmap != nil {
		p.Side, p.Ranks = c.Heatmap.Side, quantileRanks(c.Heatmap.Values)
	}
	return p
}

func (a *Axis) canShow(v float64) bool { return math.Abs(v) < 1e300 && (v > 0 || !a.Log) }

func (c Chart) needsLog(values func(Series) numbers) bool {
	low, high := math.Inf(1), 0.0
	for _, s := range c.Series {
		for _, v := range values(s) {
			if v < 0 {
				return false
			} else if v > 0 {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	return high > 30*low
}

// quantileRanks replaces values by their rank, from 0 to 9999, which spreads contours
// evenly over any surface. A value that is not finite gets -1.
func quantileRanks(values []float64) []int {
	sorted := slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !num.Finite(v) })
	slices.Sort(sorted)
	// Interpolating between a few quantiles keeps the ranks as smooth as the values are.
	const knots = 24
	quantiles := make([]float64, knots+1)
	for i := 0; i <= knots && len(sorted) > 0; i++ {
		quantiles[i] = sorted[(len(sorted)-1)*i*(i+8)/(knots*(knots+8))]
	}
	ranks := make([]int, len(values))
	for i, v := range values {
		ranks[i] = -1
		if num.Finite(v) {
			above, _ := slices.BinarySearch(quantiles, v)
			ranks[i] = 0
			if above > 0 {
				ranks[i] = int(9999 * (float64(above) - (quantiles[above]-v)/(quantiles[above]-quantiles[above-1])) / knots)
			}
		}
	}
	return ranks
}

// numbers are written with the digits that a chart can show.
type numbers []float64

func (n numbers) MarshalJSON() ([]byte, error) {
	digits := 7
	if len(n) > 0 && slices.Max(n)-slices.Min(n) < 1e-3*math.Abs(n[0]) {
		digits = 15
	}
	text := []byte{'['}
	for i, v := range n {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendFloat(text, v, 'g', digits, 64)
	}
	return append(text, ']'), nil
}
