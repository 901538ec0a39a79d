package xlsx

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// readSheet builds a workbook with the given workbookPr attributes, rows and merged ranges, and reads its sheet.
func readSheet(t testing.TB, properties, rows string, merged ...string) (*Sheet, error) {
	for _, reference := range merged {
		rows += `<mergeCell ref="` + reference + `"/>`
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, content := range map[string]string{
		"[Content_Types].xml": "",
		"_rels/.rels":         `<Relationships><Relationship Type="x/officeDocument" Target="xl/book.xml"/></Relationships>`,
		"xl/book.xml":         `<workbook xmlns:r="r"><workbookPr ` + properties + `/><sheets><sheet name="One" r:id="a"/></sheets></workbook>`,
		"xl/_rels/book.xml.rels": `<Relationships><Relationship Id="a" Target="/xl/Sheets/one.xml"/>
			<Relationship Type="x/styles" Target="styles.xml"/><Relationship Type="x/sharedStrings" Target="../strings.xml"/></Relationships>`,
		"xl/styles.xml": `<styleSheet><numFmts><numFmt numFmtId="164" formatCode="[Red]0 &quot;days&quot;"/><numFmt numFmtId="165" formatCode="00000"/></numFmts>
			<cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="20"/><xf numFmtId="164"/><xf numFmtId="165"/></cellXfs></styleSheet>`,
		"strings.xml":       `<sst><si><t>a, &quot;b&quot;</t></si><si/><si><r><t>東</t></r><r><t>京</t></r><rPh><t>トウキョウ</t></rPh></si></sst>`,
		`xl\sheets\one.xml`: `<?xml version="1.0"?><worksheet><sheetData>` + rows + `</sheetData></worksheet>`,
	} {
		part, _ := w.CreateHeader(&zip.FileHeader{Name: name})
		_, _ = io.WriteString(part, content)
	}
	w.Close()
	book, err := Open(t.Context(), io.NewSectionReader(bytes.NewReader(archive.Bytes()), 0, int64(archive.Len())))
	if err != nil {
		t.Fatal(err)
	}
	return book.ReadSheet(t.Context(), book.Sheets[0])
}

var sheetTests = []struct{ properties, rows, expected string }{
	{"", `<row r="2"><c r="B2"><v>1</v></c><c r="D2"><v>2.0</v></c><c r="F2" s="1"/></row><row r="3"/><row r="4"><c r="C4"><v>2.2000000000000002</v></c></row><row r="999"/>`,
		",,\n1,,2\n,,\n,2.2,\n"},
	{"", `<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c><c t="s"><v>2</v></c></row>`, `"a, ""b""",,東京` + "\n"},
	{"", `<row><c t="b"><v>0</v></c><c t="e"><v>#N/A</v></c><c t="str"><f>A1&gt;0</f><v>x_x000D_` + "\n" + `y</v></c><c t="d"><v>2024-01-31</v></c></row>`,
		"FALSE,#N/A,\"x y\",2024-01-31\n"},
	{"", "<x:row\n a='>' r = '1'>\n <x:c t='inlineStr'><x:is><x:t>a<!-- > --><![CDATA[<&amp;]]>&#233;</x:t></x:is></x:c>\n</x:row>", "a<&amp;é\n"},
	{"", `<row><c s="1"><v>45322</v></c><c s="1"><v>1.5</v></c><c s="2"><v>0.770833333333333</v></c><c s="3"><v>7</v></c><c s="9"><v>7</v></c></row>`,
		"2024-01-31,1900-01-01 12:00:00,18:30:00,7,7\n"},
	{`date1904="1"`, `<row><c s="1"><v>1</v></c></row>`, "1904-01-02\n"},
	{"", `<row><c><f>SUM(A2:A9)</f><v/></c></row>`, ""},
	{"", `<row><c t="str"><v>_xD83D__xDE00_ _x005F_x0041_ _x12_ _xD83D_</v></c><c s="4"><v>2134</v></c></row>`, "😀 _x0041_ _x12_ \ufffd,02134\n"},
	{"", `<row><c><v>1</v></c></row><row/><row><c t="inlineStr"/></row><row><c s="1"/></row>`, "1\n\"\"\n\"\"\n"},
}

func TestReadSheet(t *testing.T) {
	for _, test := range sheetTests {
		sheet, err := readSheet(t, test.properties, test.rows)
		if err != nil {
			t.Fatal(err)
		}
		if string(sheet.CSV) != test.expected {
			t.Errorf("%s\ngot %q, expected %q", test.rows, sheet.CSV, test.expected)
		}
	}
}

func TestInvalidSheets(t *testing.T) {
	for rows, expected := range map[string]error{
		`<row r="2"/><row r="1"/>`:                              ErrCorrupt,
		`<row><c r="B1"/><c r="A1"/></row>`:                     ErrCorrupt,
		`<row><c t="s"><v>3</v></c></row>`:                      ErrCorrupt,
		`<row r="999999999"><c r="XFD1"><v>1</v></c></row>`:     ErrTooLarge,
		`<row><c r="A1><v>1</v></c></row>`:                      errTruncatedTag,
		`<row><c><v>` + strings.Repeat("1", 2*maxTokenBytes+99): errLongToken,
	} {
		if _, err := readSheet(t, "", rows); !errors.Is(err, expected) {
			t.Errorf("%.60s: got %v, expected %v", rows, err, expected)
		}
	}
}

func TestMergedRanges(t *testing.T) {
	text := func(s string) string { return `<c t="str"><v>` + s + `</v></c>` }
	rows := `<row>` + text("Title") + `</row><row>` + text("North") + `<c><v>5</v></c><c><v>1</v></c></row>` +
		`<row>` + text("hidden") + `<c/><c><v>2</v></c></row><row/><row>` + text("South") + `<c/><c><v>3</v></c></row>`
	sheet, err := readSheet(t, "", rows, "A1:C1", "A2:A4", "B2:B3", "A5:B99999", "Z9:Z10", "bad")
	if err != nil {
		t.Fatal(err)
	}
	if expected := "Title,,\nNorth,5,1\nNorth,,2\n\nSouth,,3\n"; string(sheet.CSV) != expected {
		t.Errorf("got %q, expected %q", sheet.CSV, expected)
	}
	if got := fmt.Sprintf("%s %v %s", sheet.Cell(2, 0).Text, sheet.Cell(2, 1).Value, sheet.Cell(4, 1).Text); got != "North 5 South" {
		t.Errorf("got %s", got)
	}
}

func TestNumberFormats(t *testing.T) {
	const serial, unix = 45292.5, 1704110400 // noon on 1 January 2024
	const second = 1.0 / 86400
	for _, test := range []struct {
		ids      []int
		codes    []string
		stored   float64
		expected Cell
	}{
		{[]int{0, 2, 11, 44, 49, 59}, []string{"General", "0.00E+00", `0 "days"`, `0\s`, `[Red]#,##0_);(0)`, `0"%"`}, 6.105, Cell{Type: Number, Value: 6.105}},
		{[]int{9, 10, 67, 68}, []string{"0.0%"}, 0.125, Cell{Type: Percent, Value: 0.125}},
		{[]int{14, 22, 34, 45, 47, 56, 71, 72, 73, 74, 77, 81}, []string{"yyyy-mm-dd hh:mm:ss.000", "mmm", "[$-409]d-mmm;@"}, serial + 0.25*second, Cell{Type: Time, Value: unix + 0.25}},
		{[]int{18, 21, 34, 56, 75, 76}, []string{"h:mm AM/PM", "[$-F400]h:mm:ss.0"}, 3723.5 * second, Cell{Type: Clock, Value: 3723.5}},
		{[]int{20}, nil, serial, Cell{Type: Clock, Value: 43200}},
		{[]int{45, 46, 47, 78, 79, 80}, []string{"mm:ss.00", "[m]:ss", "m:s", "[ss]"}, 931.25 * second, Cell{Type: Duration, Value: 931.25}},
		{[]int{46}, []string{"[hh]:mm"}, -1.5, Cell{Type: Duration, Value: -129600}},
		{[]int{14}, nil, -1, Cell{Type: Number, Value: -1}},
	} {
		formats := map[string]numberFormat{}
		for _, id := range test.ids {
			formats[fmt.Sprint("ID ", id)] = getBuiltInFormat(id)
		}
		for _, code := range test.codes {
			formats[code] = parseFormatCode(code)
		}
		for name, format := range formats {
			if cellType, value := new(Book).convertNumber(test.stored, format); cellType != test.expected.Type || value != test.expected.Value {
				t.Errorf("%s: got type %d and %v, expected %v", name, cellType, value, test.expected)
			}
		}
	}
}

// FuzzSheet checks that any sheet gives an error or a rectangle.
func FuzzSheet(f *testing.F) {
	for _, test := range sheetTests {
		f.Add(test.rows)
	}
	f.Fuzz(func(t *testing.T, rows string) {
		if sheet, err := readSheet(t, "", rows); err == nil && len(sheet.CSV) < 1<<20 {
			text := string(sheet.CSV)
			if _, err := csv.NewReader(strings.NewReader(text)).ReadAll(); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}

// FuzzScanner checks that the scanner finds the elements that encoding/xml does, through a buffer that must grow.
func FuzzScanner(f *testing.F) {
	for _, test := range sheetTests {
		f.Add(test.rows)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, expected strings.Builder
		s := &scanner{source: iotest.HalfReader(strings.NewReader(text)), buffer: make([]byte, 2)}
		for s.next() {
			if s.opens && len(s.name) > 0 {
				fmt.Fprintf(&got, "<%s", s.name)
				for name, _ := s.nextAttribute(); len(name) > 0; name, _ = s.nextAttribute() {
					got.WriteString("=")
				}
			}
		}
		for d := xml.NewDecoder(strings.NewReader(text)); d.InputOffset() < int64(len(text)); {
			token, err := d.Token()
			switch token := token.(type) {
			case xml.StartElement:
				fmt.Fprint(&expected, "<", token.Name.Local, strings.Repeat("=", len(token.Attr)))
			case xml.Directive:
				return // no workbook has one
			}
			if err != nil || strings.Contains(expected.String(), ":") {
				return
			}
		}
		if got.String() != expected.String() || s.readError() != nil {
			t.Errorf("got %s, %v, expected %s", &got, s.readError(), &expected)
		}
	})
}
