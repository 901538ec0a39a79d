// Package report writes a page of HTML that needs no other file and no network.
// Its text is in the markup; its charts are drawn by uPlot from embedded data.
package report

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strconv"
	"strings"
)

var (
	//go:embed uplot/uPlot.iife.min.js
	uPlotScript string
	//go:embed uplot/uPlot.min.css
	uPlotStyle string
	//go:embed uplot/LICENSE
	uPlotLicence string
	//go:embed page.js
	pageScript string
	//go:embed page.css
	pageStyle string
)

// Severity classifies the result of a run.
type Severity string

// The severities.
const (
	Good    Severity = "good"
	Neutral Severity = "neutral"
	Warning Severity = "warning"
	Bad     Severity = "bad"
)

// A Page is a report, in the order that it is shown. Any of its text may be a user's.
type Page struct {
	Title    string
	Severity Severity
	Headline string
	Reason   string
	Findings []string
	Metrics  []Metric
	Sections []Section
	Notes    []string
}

// A Metric is a key figure. Detail is what to compare it with, if anything.
type Metric struct{ Name, Value, Detail string }

// A Section is cards under a heading, which may be empty.
type Section struct {
	Title, Caption string
	Metrics        []Metric
	Cards          []Card
}

// A Card is a [Chart] or a [Table].
type Card interface{ write(m *htmlBuilder) }

// The page forbids itself every request, so that it cannot leak what it shows.
const documentHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
`

// HasSignature reports whether a file that starts with prefix is a report.
func HasSignature(prefix []byte) bool { return strings.HasPrefix(string(prefix), documentHead) }

// htmlBuilder escapes every value that it is given.
type htmlBuilder struct {
	strings.Builder
	plots []plot // of the charts so far
}

func (m *htmlBuilder) writef(format string, values ...string) {
	const maxRunes = 1000
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = html.EscapeString(truncate(value, maxRunes))
	}
	fmt.Fprintf(m, format, escaped...)
}

func truncate(text string, maxRunes int) string {
	if runes := []rune(text); len(runes) > maxRunes {
		return string(runes[:maxRunes]) + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	var m htmlBuilder
	m.WriteString(documentHead)
	m.writef("<title>%s · %s</title>\n", p.Headline, p.Title)
	m.WriteString("<style>" + uPlotStyle + pageStyle + "</style>\n<main>\n")
	p.writeHeader(&m)
	for i, section := range p.Sections {
		section.write(&m, i)
	}
	p.writeNotes(&m)
	data, err := json.Marshal(m.plots) // it escapes <, so no text can end the script
	if err != nil {
		return err
	}
	m.WriteString("</main>\n<script type=application/json id=charts>" + string(data) + "</script>\n")
	m.WriteString("<script>/* uPlot\n" + uPlotLicence + "*/\n" + uPlotScript + "</script>\n<script>" + pageScript + "</script>\n</html>\n")
	_, err = io.WriteString(w, m.String())
	return err
}

func (p *Page) writeHeader(m *htmlBuilder) {
	const minLinkedSections = 3
	m.writef("<header class=\"%s\"><h1>%s</h1><p class=title>%s</p><p>%s</p>\n", string(p.Severity), p.Headline, p.Title, p.Reason)
	for _, finding := range p.Findings {
		m.writef("<p class=finding>%s</p>\n", finding)
	}
	if len(p.Sections) >= minLinkedSections {
		m.WriteString("<nav>")
		for i, section := range p.Sections {
			m.writef("<a href=\"#section-%s\">%s</a>", strconv.Itoa(i), section.Title)
		}
		m.WriteString("</nav>")
	}
	m.WriteString("</header>\n")
	writeMetrics(m, p.Metrics)
}

func writeMetrics(m *htmlBuilder, metrics []Metric) {
	if len(metrics) == 0 {
		return
	}
	m.WriteString("<dl>")
	for _, metric := range metrics {
		m.writef("<div><dt>%s</dt><dd>%s<small>%s</small></dd></div>", metric.Name, metric.Value, metric.Detail)
	}
	m.WriteString("</dl>\n")
}

func (s *Section) write(m *htmlBuilder, index int) {
	m.writef("<section id=section-%s>", strconv.Itoa(index))
	if s.Title != "" {
		m.writef("<hgroup><h2>%s</h2><p>%s</p></hgroup>\n", s.Title, s.Caption)
	}
	writeMetrics(m, s.Metrics)
	m.WriteString("<div class=cards>\n")
	for _, card := range s.Cards {
		card.write(m)
	}
	m.WriteString("</div></section>\n")
}

func (p *Page) writeNotes(m *htmlBuilder) {
	const maxNotes = 40
	if len(p.Notes) == 0 {
		return
	}
	m.WriteString("<section><hgroup><h2>Notes</h2></hgroup><ul class=card>")
	for _, note := range p.Notes[:min(len(p.Notes), maxNotes)] {
		m.writef("<li>%s</li>", note)
	}
	if len(p.Notes) > maxNotes {
		m.writef("<li>and %s more</li>", strconv.Itoa(len(p.Notes)-maxNotes))
	}
	m.WriteString("</ul></section>\n")
}
