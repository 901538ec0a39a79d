package report

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func renderPage(t *testing.T, p *Page) string {
	t.Helper()
	var text strings.Builder
	if err := p.Write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestUserTextIsEscaped(t *testing.T) {
	const s = `"></script><injected>`
	page := renderPage(t, &Page{
		Title: s, Headline: s, Reason: s, Findings: []string{s}, Metrics: []Metric{{s, s, s}}, Notes: []string{s},
		Sections: []Section{{}, {}, {Title: s, Caption: s, Metrics: []Metric{{s, s, s}}, Cards: []Card{
			Chart{Title: s, Caption: s, X: Axis{Label: s}, Marker: &Marker{Label: s}, Series: []Series{{Name: s, X: numbers{1}, Y: numbers{1}}}},
			Table{Title: s, Caption: s, Rows: [][]string{{s, s}, {s, s}}, Bars: []float64{1}},
		}}},
	})
	if strings.Contains(page, "<injected") || strings.Count(page, "injected") != 28 {
		t.Errorf("the text is there %d times, and %d as markup", strings.Count(page, "injected"), strings.Count(page, "<injected"))
	}
}

func TestAChartKeepsOnlyWhatItsAxesCanShow(t *testing.T) {
	steps, log := numbers{0, 1, 2, 3, 4}, Axis{Log: true}
	page := renderPage(t, &Page{Sections: []Section{{Cards: []Card{
		Chart{Y: log, Series: []Series{{X: steps, Y: numbers{100, math.NaN(), 1, math.Inf(1), 0}}}},
		Chart{Y: log, Series: []Series{{X: steps[:1], Y: numbers{math.NaN()}}}},
		Chart{Y: log, Series: []Series{{X: steps[:3], Y: numbers{100, -1, 0}}}},
	}}}})
	_, data, _ := strings.Cut(page, "id=charts>")
	var plots []plot
	if err := json.NewDecoder(strings.NewReader(data)).Decode(&plots); err != nil || len(plots) != 2 {
		t.Fatalf("%d charts: %v", len(plots), err)
	}
	if p := plots[0]; !p.Y.Log || !slices.Equal(p.Series[0].X, numbers{0, 2}) {
		t.Errorf("positive values gave %+v", p)
	}
	if p := plots[1]; p.Y.Log || len(p.Series[0].X) != 3 {
		t.Errorf("a negative value gave %+v", p)
	}
}

func TestBarsShareOneScaleAndStartAtZero(t *testing.T) {
	table := Table{Rows: [][]string{{"level"}, {"a"}, {"b"}, {"c"}}, Bars: []float64{3, -1, math.NaN()}}
	page := renderPage(t, &Page{Sections: []Section{{Cards: []Card{table}}}})
	_, body, _ := strings.Cut(page, "<main>")
	bars := regexp.MustCompile(`margin-left:[^"]*`).FindAllString(body, -1)
	if expected := []string{"margin-left:25.0%;width:75.0%", "margin-left:0.0%;width:25.0%"}; !slices.Equal(bars, expected) {
		t.Errorf("got the bars %q, expected %q", bars, expected)
	}
}
