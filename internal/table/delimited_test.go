package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/advice"
)

func TestOneTableSavedInManyWays(t *testing.T) {
	const expected = "name:text price:number n:number / Ann|1234.5|3 / Zoë B|-0.25|12000 / Cy|7|5"
	const body = "Ann,1234.5,3\nZoë B,-0.25,12000\nCy,7,5\n"
	const plain = "name,price,n\n" + body
	utf16 := func(high int) string {
		b := []byte{0xff, 0xfe}
		b[high], b[1-high] = 0xfe, 0xff
		for _, r := range plain {
			b = append(b, 0, 0)
			b[len(b)-1-high] = byte(r)
		}
		return string(b)
	}
	for name, test := range map[string]struct{ text, note string }{
		"plain":                  {plain, ""},
		"CRLF":                   {strings.ReplaceAll(plain, "\n", "\r\n"), ""},
		"CR":                     {strings.ReplaceAll(plain, "\n", "\r"), ""},
		"CR CR LF":               {strings.ReplaceAll(plain, "\n", "\r\r\n"), ""},
		"no last line end":       {strings.TrimSpace(plain), ""},
		"DOS end of file":        {plain + "\x1a", ""},
		"mark before a quote":    {"\ufeff\"name\",\"price\",n\n" + body, ""},
		"UTF-16 LE":              {utf16(1), ""},
		"UTF-16 BE":              {utf16(0), ""},
		"decomposed accent":      {strings.ReplaceAll(plain, "ë", "e\u0308"), ""},
		"tabs":                   {strings.ReplaceAll(plain, ",", "\t"), ""},
		"pipes":                  {strings.ReplaceAll(plain, ",", " | "), ""},
		"spaces round cells":     {strings.ReplaceAll(plain, ",", "\u00a0, "), ""},
		"runs of spaces":         {" name   price\tn\n Ann  1234.5  3 \n\"Zoë B\" -.25 12000\nCy 7. 5\n", ""},
		"NumPy header":           {"# name price n\nAnn 1.2345e+03 3\n\"Zoë B\" -2.5e-01 12000\nCy 7 5\n", ""},
		"NumPy comma header":     {"# " + plain, ""},
		"quoted after a space":   {"name, price, n\n\"Ann\", \"1234.5\", 3\n\"Zoë B\", \"-0.25\", \"12000\"\nCy,7,5\n", ""},
		"sep line":               {"sep=;\n" + strings.ReplaceAll(plain, ",", ";"), ""},
		"decimal commas":         {"name;price;n\nAnn;1.234,5;3\nZoë B;-0,25;12.000\nCy;7;5\n", "decimal marks"},
		"thousands spaces":       {"name;price;n\nAnn;1\u00a0234,5;3\nZoë B;−0,25;12 000\nCy;7;5\n", "decimal marks"},
		"accounts":               {"name,price,n\nAnn,\"$1,234.50\",3\nZoë B,($0.25),\"12,000\"\nCy,$ 7,５\n", "without their unit"},
		"units in cells":         {"name,price,n\nAnn,1234.5 kg,3\nZoë B,-0.25kg,12000\nCy,7 kg,5\n", "without their unit"},
		"blank rows":             {"\n\nname,price,n\n\n,,\nAnn,1234.5,3\n  \n\"\",\"\",\"\"\nZoë B,-0.25,12000\nCy,7,5\n,,\n\n", ""},
		"rows end in a comma":    {"name,price,n\n" + strings.ReplaceAll(body, "\n", ",\n"), ""},
		"title":                  {"Sales, 2024\n\n" + plain, "above line 3"},
		"padded title":           {"Sales report,,\n,,\n" + plain, "above line 3"},
		"year as a title":        {"Sales\n2024\n\n" + plain, "above line 4"},
		"details above":          {"Station,North\nExported,2024-01-05\n\n" + plain, "above line 4"},
		"group names":            {"Who,What,\n" + plain, "above line 2"},
		"many comments":          {strings.Repeat("# made by; a tool\n", 9000) + plain, "above line 9001"},
		"comment among rows":     {strings.Replace(plain, "Cy", "# checked, twice\nCy", 1), "line 4, a comment"},
		"code fence":             {"```csv\n" + plain + "```\n", "above line 2"},
		"units row":              {"name,price,n\n,$,-\n" + body, "line 2, which holds units"},
		"underlined header":      {"name,price,n\n----,-----,-\n" + body, ""},
		"psql":                   {" name | price | n\n------+-------+---\n" + strings.ReplaceAll(body, ",", " | ") + "(3 rows)\n\n", "line 6, a note below"},
		"quote in a comment":     {"# pipe size,\"2 inch\n" + plain, "above line 2"},
		"questions as subheader": {"name,price,n\nWho?,How much?,How many?\n" + body, "line 2, which holds"},
		"repeated header":        {strings.Replace(plain, "Cy", "\ufeffname,price,n\nCy", 1), "line 4, a repeat of the header"},
		"total":                  {plain + "Total,1241.25,12008\n", "line 5, a row of totals"},
		"total without a label":  {plain + ",1241.25,12008\n", "line 5, a row of totals"},
		"one sum":                {plain + "\n,,12008\n", "line 6, a row of totals"},
		"total and average":      {plain + "Sum,1241.25,12008\nAverage,413.75,4002.7\n", "line 5, a row of totals, and 1 more"},
		"total first":            {"name,price,n\nTotal,1241.25,12008\n" + body, "line 2, a row of totals"},
		"subtotals":              {strings.Replace(plain, "Cy", "North Total,1234.25,12003\nCy", 1) + "South Total,7,5\nGrand Total,1241.25,12008\n", "line 4, a row of totals, and 2 more"},
		"total and a footnote":   {plain + "\nTOTAL:,1241.25,\n\nSource: a survey,,\n", "line 8, a note below"},
		"count of rows beneath":  {plain + "(3 rows)\n", "line 5, a note below"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, opts := range []Options{{}, expectColumns("Price")} {
				got := mustRead(t, writeTempFile(t, test.text), opts)
				if got.String() != expected || !strings.Contains(got.notes, test.note) || test.note == "" && got.notes != "" {
					t.Errorf("got %s\nwith notes %q", got, got.notes)
				}
			}
		})
	}
}

func TestInference(t *testing.T) {
	byPosition := Options{Expect: []Column{{Name: "1", Kind: Text}, {Name: "2", Kind: Text}}}
	for _, test := range []struct {
		text     string
		opts     Options
		expected string
	}{
		{"1,2,3\n4,5,6\n", Options{}, "1:number 2:number 3:number / 1|2|3 / 4|5|6"},
		{"1,2,3\n4,5,6\n", expectColumns("1"), "1:number 2:number 3:number / 1|2|3 / 4|5|6"},
		{"1,2,3\n4,5,6\n", Options{Header: "yes"}, "1:number 2:number 3:number / 4|5|6"},
		{"a,b\nc,d\n", Options{Header: "no"}, "1:text 2:text / a|b / c|d"},
		{"x,1\na,b\n1,2\n", Options{Header: "2"}, "a:number b:number / 1|2"},
		{"1.5,red\n", Options{}, "1:number 2:text / 1.5|red"},
		{"a,b\n", Options{}, "a:empty b:empty"},
		{"a,b\n1,x\n", Options{}, "a:number b:text / 1|x"},
		{"a,b\n,\nNA,?\n1,2\n", Options{}, "a:number b:number / _|_ / 1|2"},
		{"NA,x\n1,y\n2,z\n", Options{}, "1:number 2:text / _|x / 1|y / 2|z"},
		{"1,5;2,5\n3,5;4,5\n", Options{}, "1:number 2:number / 1.5|2.5 / 3.5|4.5"},
		{"a b\n1,5 2,5\n3,5 4,5\n", Options{}, "a:number b:number / 1.5|2.5 / 3.5|4.5"},
		{"1,a|b\n2,c|d\n", Options{}, "1:number 2:text / 1|a|b / 2|c|d"},
		{"a:b\n1:2\n", Options{Delimiter: ":"}, "a:number b:number / 1|2"},
		{"colour,size\nred,big\nblue,big\n", Options{}, "colour:text size:text / red|big / blue|big"},
		{"red,big\nblue,big\nred,small\n", Options{}, "1:text 2:text / red|big / blue|big / red|small"},
		{"red,big\n", byPosition, "1:text 2:text / red|big"},
		{"Title\ncolour,size,shape\nred,big,round\n", Options{}, "colour:text size:text shape:text / red|big|round"},
		{"400,410\n1,2\n", expectColumns("400", "410"), "400:number 410:number / 1|2"},
		{"country,2019,2020\nNA,1.5,2.5\nNC,3,4\n", Options{}, "country:text 2019:number 2020:number / NA|1.5|2.5 / NC|3|4"},
		{",0,1,2\n0,0.5,1,2\n1,3,1,2\n", Options{}, "1_2:number 0:number 1:number 2:number / 0|0.5|1|2 / 1|3|1|2"},
		{"0,1,y\n0.5,1,2\n3,1,2\n", Options{}, "0:number 1:number y:number / 0.5|1|2 / 3|1|2"},
		{"place,1/22/20,1/23/20\nA,1,2\nB,3,4\n", Options{}, "place:text 1/22/20:number 1/23/20:number / A|1|2 / B|3|4"},
		{"Sales, 2024\nk;v\nN;1,5\nS;2,5\n", Options{}, "k:text v:number / N|1.5 / S|2.5"},
		{"#,a\n1,2\n", Options{}, "#:number a:number / 1|2"},
		{",x\n0,5\n1,6\n", Options{}, "1:number x:number / 0|5 / 1|6"},
		{"\"x\" \"y\"\n\"1\" 5 6\n\"2\" 7 8\n", Options{}, "1:number x:number y:number / 1|5|6 / 2|7|8"},
		{"x,y\nann,5,6\nbo,7,8\ncy,9,9\n", Options{}, "1:text x:number y:number / ann|5|6 / bo|7|8 / cy|9|9"},
		{"a,a,A,a_2\n1,2,3,4\n", Options{}, "a:number a_3:number A:number a_2:number / 1|2|3|4"},
		{"a,b,\n1,2\n3,4,\n", Options{}, "a:number b:number 3:empty / 1|2|_ / 3|4|_"},
		{"\"a\nb\",c\n1,2\n", Options{}, "a b:number c:number / 1|2"},
		{"x\n1\n\n3\n\"\"\n\n", Options{}, "x:number / 1 / _ / 3 / _"},
		{"x\n1,5\n2,5\n", expectColumns("x"), "x:number / 1.5 / 2.5"},
		{"\"x\"\n\"1\",5\n\"2\",6\n", expectColumns("x"), "1:number x:number / 1|5 / 2|6"},
		{"Price,\nsize,price\n1,2\n", expectColumns("price"), "size:number price:number / 1|2"},
		{"city\nNew York\nSan Jose\n", Options{}, "city:text / New York / San Jose"},
		{"home town\nNew York\nSan Jose\n", Options{}, "home town:text / New York / San Jose"},
		{"room\nRoom 1\nRoom 2\nRoom 3\n", expectColumns("room"), "room:text / Room 1 / Room 2 / Room 3"},
		{"when\n1970-01-01 00:01\n1970-01-02 00:00\n", Options{}, "when:time / 60 / 86400"},
		{"h,c\n5'10\",#f00\n6'1\",#0f0\n", Options{}, "h:text c:text / 5'10\"|#f00 / 6'1\"|#0f0"},
		{"c,n\n#f00,1\n#0f0,2\n", Options{}, "c:text n:number / #f00|1 / #0f0|2"},
		{"a,b\nx,1\n x ,2\n\"x\",3\n,4\n", Options{}, "a:text b:number / x|1 / x|2 / x|3 / _|4"},
		{"a,b,c\n1,,3\nNA,?, \n#N/A,2,null\n", Options{}, "a:number b:number c:number / 1|_|3 / _|_|_ / _|2|_"},
		{"a;b;c\n-200,0;x;-200\n1,5;-200;7\n", Options{NA: []string{"-200"}}, "a:number b:text c:number / _|x|_ / 1.5|_|7"},
		{"a,b\nunknown,1\n2,3\n", Options{NA: []string{"Unknown"}}, "a:number b:number / _|1 / 2|3"},
		{"a,b\n12.5%,1\n7 %,2\n0,3\n", Options{}, "a:number b:number / 0.125|1 / 0.07|2 / 0|3"},
		{"a,b\n\"1,234\",1\n", Options{Decimal: "."}, "a:number b:number / 1234|1"},
		{"a,b\n\"1,234\",1\n", Options{Decimal: ","}, "a:number b:number / 1.234|1"},
		{"a,b\n1.234,1\n", Options{}, "a:number b:number / 1.234|1"},
		{"n,b\n0,1\n3+,1\n1,1\n3+,1\n2,1\n3+,1\n0,1\n", Options{}, "n:text b:number / 0|1 / 3+|1 / 1|1 / 3+|1 / 2|1 / 3+|1 / 0|1"},
		{"t,b\n36 months,1\n60 months,1\n36 months,1\n", Options{}, "t:text b:number / 36 months|1 / 60 months|1 / 36 months|1"},
		{"zip,b\n01234,1\n", Options{Expect: []Column{{Name: "zip", Kind: Text}}}, "zip:text b:number / 01234|1"},
		{"d,t\n02/01/1970,18.00.00\n13/01/1970,01.02.03\n", Options{}, "d:time t:clock / 86400|64800 / 1036800|3723"},
		{"d,b\n01/02/1970,1\n", Options{DateOrder: "mdy"}, "d:time b:number / 86400|1"},
		{"d,b\n02.01.1970,1\n", Options{}, "d:time b:number / 86400|1"},
		{"a,b\ncaf\xe9,1\n", Options{Encoding: "latin-1"}, "a:text b:number / café|1"},
		{"firm,a,b\nBP,10,20\nEni,8,4\nTotal,14,9\n", Options{}, "firm:text a:number b:number / BP|10|20 / Eni|8|4 / Total|14|9"},
		{"k,a,b\nx,1,2\ny,2,3\nSubtotal,3,5\nColgate Total,2,9\nz,5,8\nSubtotal,7,17\n", Options{}, "k:text a:number b:number / x|1|2 / y|2|3 / Colgate Total|2|9 / z|5|8"},
		{"k,n\nx,1\ny,2\nA Total,3\nx,4\nA Total,9\nTotal,19\n", Options{}, "k:text n:number / x|1 / y|2 / A Total|3 / x|4 / A Total|9"},
		{"k,n\nAnn,1\nBob,3\nMax,5\nSum,9\n", Options{}, "k:text n:number / Ann|1 / Bob|3 / Max|5"},
		{"k,n\nAnn,1\nBob,5\nMax,5\nSum,6\n", Options{}, "k:text n:number / Ann|1 / Bob|5"},
		{"n,b\n2.3K,1\n755,1\n1.25M,1\n", Options{}, "n:number b:number / 2300|1 / 755|1 / 1250000|1"},
		{"n,b\n$1.2M,1\n$3B,1\n", Options{}, "n:number b:number / 1200000|1 / 3000000000|1"},
		{"n,b\n300K,1\n310K,1\n295K,1\n", Options{}, "n:number b:number / 300|1 / 310|1 / 295|1"},
		{"zip,month\n10001,01\n02134,12\n", Options{}, "zip:text month:number / 10001|1 / 02134|12"},
		{"n,b\n012.5,1\n013,1\n", Options{}, "n:number b:number / 12.5|1 / 13|1"},
		{"n,b\n536365,1\n536366,1\nC536384,1\n", Options{}, "n:text b:number / 536365|1 / 536366|1 / C536384|1"},
		{"t,b\n2:00:01,1\n25:00:00,1\n45m,1\n", Options{}, "t:number b:number / 7201|1 / 90000|1 / 2700|1"},
		{"t,b\n1970-01-01T01:00:00-05:00,1\n", Options{}, "t:time b:number / 3600|1"},
		{"t,b\n1970-01-01T01:00:00-05:00,1\n", Options{Format1: true}, "t:time b:number / 21600|1"},
		{"t,b\n12/31/68,1\n1/1/70,1\n", Options{}, "t:time b:number / -31622400|1 / 0|1"},
		{"t,b\n12/31/68,1\n1/1/70,1\n", Options{Format1: true}, "t:time b:number / 3124137600|1 / 0|1"},
		{"# Roof station\n# Missing days were filled by hand\n1  2  3\n# a b\n4  5  7\n", Options{}, "1:number 2:number 3:number / 1|2|3 / 4|5|7"},
		{"Station North\n yyyy tmin tmax\n   degC degC\n 1990 5 9\n 1991 6 8\n 1992 4 7\n", Options{}, "yyyy:number tmin:number tmax:number / 1990|5|9 / 1991|6|8 / 1992|4|7"},
		{",S,FLAGS\n,Price of tin,\nunit,USD,\nlast update,2020-02-01,\n1970-01-01,5,\n1970-01-02,6,\n1970-01-03,7,\n", Options{}, "1:time S:number FLAGS:empty / 0|5|_ / 86400|6|_ / 172800|7|_"},
		{"Q1,Q2\nDo you cycle?,Why?\n\"{\"\"ImportId\"\":1}\",\"{\"\"ImportId\"\":2}\"\nYes,Fun\n", Options{}, "Q1:text Q2:text / Yes|Fun"},
		{"| a | b |\n|:--|---:|\n| x | 1 |\n| y | 2 |\n", Options{}, "1:empty a:text b:number 4:empty / _|x|1|_ / _|y|2|_"},
		{"+---+---+\n| a | b |\n+---+---+\n| x | 1 |\n| y | 2 |\n+---+---+\n2 rows in set\n", Options{}, "1:empty a:text b:number 4:empty / _|x|1|_ / _|y|2|_"},
		{"firm,n\nShell,5\nBP,9\nTotal,7\n", Options{}, "firm:text n:number / Shell|5 / BP|9 / Total|7"},
		{"k,n\nmen,1\nTotal,1\nmen,2\nTotal,9\n", Options{}, "k:text n:number / men|1 / Total|1 / men|2 / Total|9"},
		{"x,y\n1,2\n2,4\n3,6\n", Options{}, "x:number y:number / 1|2 / 2|4 / 3|6"},
		{"x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n", Options{}, "x:number y:number / 1|2 / 2|4 / 3|6 / 4|8 / 10|20"},
		{"x,y\n1,2\n2,4\n3,6\n6,\n", Options{}, "x:number y:number / 1|2 / 2|4 / 3|6 / 6|_"},
		{"k,n\nGood,1\n\nPoor,2\n\nAverage,4\n", Options{}, "k:text n:number / Good|1 / Poor|2 / Average|4"},
		{"k,n\nsugar,1\nsalt,2\nfat total,9\noil,1\n", Options{}, "k:text n:number / sugar|1 / salt|2 / fat total|9 / oil|1"},
		{"k,n\nNew York,1\nSan Jose,\n", Options{}, "k:text n:number / New York|1 / San Jose|_"},
		{"a,b,c\n1,2,3\n4,5,6\n7,8,9\nSource: a survey,,\n", Options{}, "a:number b:number c:number / 1|2|3 / 4|5|6 / 7|8|9"},
	} {
		if got, err := readFile(t, writeTempFile(t, test.text), test.opts); err != nil || got.String() != test.expected {
			t.Errorf("%q\n got %s, %v\nwant %s", test.text, got, err, test.expected)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	numbers := func(n int) string { return joinLines(n, func(i int) string { return fmt.Sprintf("%d,%d.5", i, i) }) }
	type matcher func(error) bool
	is := func(target error) matcher { return func(err error) bool { return errors.Is(err, target) } }
	names := func(values ...any) matcher { // cells, limits, formats or settings
		return func(err error) bool {
			return !slices.ContainsFunc(values, func(v any) bool { return !strings.Contains(err.Error(), fmt.Sprint(v)) })
		}
	}
	hasCells := func(count int) matcher {
		return func(err error) bool {
			e, ok := errors.AsType[*WidthError](err)
			return ok && e.Cells == count
		}
	}
	hasUnit := func(unit, expected string) matcher {
		return func(err error) bool {
			e, ok := errors.AsType[*UnitError](err)
			return ok && e.Unit == unit && e.Expected == expected
		}
	}
	for _, test := range []struct {
		text         string
		line, column int
		matches      matcher
	}{
		{"", 0, 0, is(errEmpty)},
		{"\n \n", 0, 0, is(errEmpty)},
		{"a,b\n1,2\n3\n4,5\n", 3, 0, hasCells(1)},
		{"a,b\n1,2\n3,4\n5\n", 4, 0, hasCells(1)},
		{"a,b\nx,2\ny,4\nz\n", 4, 0, hasCells(1)},
		{"a,b\n1,2\n3,4,5\n6,7\n", 3, 0, hasCells(3)},
		{"a,b\n1,2,3\n4,5,6\n", 2, 0, hasCells(3)},
		{"a,b,c\n1,2\n4,5\n6,7\n", 2, 0, hasCells(2)},
		{"a,b,c\n1,2,3\n4,5\n6,7\n8,9\n", 3, 0, hasCells(2)},
		{"1,2\n3,4,5\n6,7,8\n", 1, 0, hasCells(2)},
		{"a,b\n1,\"x\n2,y\n", 2, 0, is(errUnclosedQuote)},
		{"\"a,b\n1,2\n", 1, 0, is(errUnclosedQuote)},
		{"a,b\n1,\"x\n2,\"y\"\n3,z\n", 2, 0, is(errUnclosedQuote)},
		{"a,b\n1,2\n# size,\"2 inch\n3,4\n# or,\",3\n5,6\n7,8\n", 3, 0, hasCells(3)},
		{"id,kg\n" + numbers(500) + "0,12.5kg\n" + numbers(500), 502, 2, names(`("kg")`, `"12.5kg"`, advice.Categorical)},
		{"id,kg\n" + numbers(70000) + "0,12.5kg\nx,1\n" + numbers(70000) + "1\n", 70002, 2, hasUnit("kg", "")},
		{"0,12.5kg\n" + numbers(9), 1, 2, names(advice.Header.To("yes"))},
		{"id,kg\n" + numbers(20) + strings.Repeat("1,unknown\n", 30), 22, 2, names(advice.NA.To("unknown"))},
		{"id,kg\n" + strings.Repeat("1,pending\n", 50000) + numbers(100), 2, 2, names(advice.NA.To("pending"), advice.Categorical)},
		{"id,kg\n" + strings.Repeat("1,<0.5\n2,ND\n3,>90\n4,BDL\n", 9) + numbers(20), 2, 2, names(`"ND"`, advice.NA.To("<0.5"))},
		{"id,kg\n1,pending\n" + numbers(20), 2, 2, names(advice.NA.To("pending"))},
		{"id,kg\n" + numbers(20) + "1,12B\n", 22, 2, hasUnit("B", "")},
		{"t,b\n58:30,1\n1:02:03,1\n1:04:03,1\n", 2, 1, hasUnit(UnitHoursMinutes, UnitDuration)},
		{"id,kg\n" + numbers(20) + ",\nAnnual figures,\nid,kg\n" + numbers(3), 23, 0, is(errSecondTable)},
		{"id,kg\n" + numbers(20) + "\nyear,cost\n" + numbers(3), 23, 0, is(errSecondTable)},
		{"a,b\n1,2\n3,inf\n", 3, 2, names(advice.NA.To("inf"))},
		{"a,b\n1,2\n2,3\n3,1e999\n", 4, 2, names("1e999")},
		{"a,b\n1,2\n2,3\n3,1_0\n", 4, 2, names("1_0")},
		{"a,b\n1,$2\n2,$3\n3,€4\n", 4, 2, hasUnit("€", "$")},
		{"a,b\n1,2%\n2,3%\n3,4\n", 4, 2, hasUnit("", "%")},
		{"a,b\n1,\"1,234\"\n", 2, 2, names(1234, 1.234, advice.Decimal.To(","))},
		{"a;b\n1;1.234\n", 2, 2, names(advice.Decimal.To(","))},
		{"a;b\n1;1,5\n1;2,5\n1;2.5\n", 4, 2, names(advice.Decimal)},
		{"a,b\n1,24-01-30\n1,24-01-31\n1,24-02-01\n", 2, 2, names(advice.DateOrder.To("ymd"))},
		{"a,b\n1,01/02/2024\n", 2, 2, names(advice.DateOrder.To("dmy"))},
		{"a,b\n1,13/02/2024\n1,14/02/2024\n1,02/13/2024\n", 4, 2, names(advice.DateOrder)},
		{"a,b\n1,2024-01-01\n1,2024-01-02\n1,2023-02-29\n", 4, 2, names(advice.NA.To("2023-02-29"))},
		{"a,b\n1,2024-01-01\n1,2024-01-02\n1,45292\n", 4, 2, names(45292, "spreadsheet")},
		{"a,b\n1,caf\xe9\n", 2, 2, names(advice.Encoding.To("windows-1252"))},
		{"a,\xe9\n1,2\n", 1, 0, names(advice.Encoding.To("windows-1252"))},
		{strings.Repeat("a\x00,\x00b\x00\n\x00", 4), 0, 0, names(advice.Encoding.To("utf-16le"))},
		{`[{"a": 1}]`, 1, 0, names("JSON")},
		{"\x1f\x8b\x08\x00 and no more", 0, 0, names("decompress")},
		{"PK\x03\x04 and no more", 0, 0, names("workbook")},
		{"PAR1\x15 and no more", 0, 0, names("Parquet")},
		{"a,b\n1," + strings.Repeat("x", maxCellBytes+1) + "\n2,y\n", 2, 0, names("1 MiB")},
		{"a,b\n" + numbers(9000) + "1,\"" + strings.Repeat("x\n", maxLineBytes/2+chunkBytes), 9002, 0, is(errLongLine)},
		{strings.Repeat("1,", maxColumns) + "1\n", 0, 0, is(errTooWide)},
	} {
		_, err := readFile(t, writeTempFile(t, test.text), Options{})
		if e, ok := errors.AsType[*locatedError](err); !ok || e.line != test.line || e.column != test.column || !test.matches(err) {
			t.Errorf("%.60q: got %v, expected an error at line %d, column %d", test.text, err, test.line, test.column)
		}
	}
}

func TestAnyColumnReadsAsText(t *testing.T) {
	s := mustOpen(t, writeTempFile(t, "a,b\n1.50,NA\n2,x\n12.5kg,\n"), Options{})
	got, err := scanAll(t, s, Text, 1)
	if expected := "a:number b:text / 1.50|NA / 2|x / 12.5kg|_"; err != nil || got.String() != expected {
		t.Errorf("got %s, %v", got, err)
	}
	if !LooksMissing(" n/a") || LooksMissing("NC") {
		t.Error("LooksMissing is wrong")
	}
}

func TestEvidencePastTheSample(t *testing.T) {
	text := "d;n;late;word\n" + strings.Repeat("01/02/1970;1.000;;NA\n", 30000) + "01/13/1970;2,5;7;NC\n"
	s := mustOpen(t, writeTempFile(t, text), Options{})
	if err := s.Scan(t.Context(), allFields(s, Empty), 0, Sink{}); !errors.Is(err, ErrRetyped) {
		t.Fatalf("got %v, expected ErrRetyped", err)
	}
	got, err := scanAll(t, s, Empty, 0)
	got.rows = got.rows[len(got.rows)-2:]
	if expected := "d:time n:number late:number word:text / 86400|1000|_|NA / 1036800|2.5|7|NC"; err != nil || got.String() != expected {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBadOptions(t *testing.T) {
	path := writeTempFile(t, "a\n1\n")
	for _, opts := range []Options{{Delimiter: "ab"}, {Decimal: ";"}, {Header: "maybe"}, {Encoding: "martian"}, {DateOrder: "ydm"}} {
		if _, err := openSource(t.Context(), path, opts); !errors.As(err, new(*advice.OptionError)) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func TestFind(t *testing.T) {
	columns, _ := nameColumns([]string{"Price", "ab", "AB", "1", "sale price (€)"})
	for name, expected := range map[string]int{" price ": 0, "AB": 2, "1": 3, "2": 1, "SALE\u00a0PRICE （€）": 4} {
		if got, err := Find(columns, name); got != expected || err != nil {
			t.Errorf("Find(%q) = %d, %v", name, got, err)
		}
	}
	for name, expected := range map[string]string{"Ab": `any of the columns "ab", "AB"`, "prise": `did you mean "Price"?`, "6": `the columns are "Price", `} {
		_, err := Find(columns, name)
		checkErrorContains(t, err, expected)
	}
}

func TestTotalsWithoutALabel(t *testing.T) {
	doubling := "n,bytes\n" + joinLines(20, func(i int) string { return fmt.Sprint(1<<i, ",", 8<<i) })
	if got := mustRead(t, writeTempFile(t, doubling), Options{}); len(got.rows) != 20 {
		t.Errorf("got %d of 20 rows that double", len(got.rows))
	}
	for _, n := range []int{12, 3000, 40000} {
		var a, b int
		row := func(a, b int) string { return fmt.Sprintf("%d;%d,%02d", a, b/100, b%100) }
		text := "a;b\n" + joinLines(n, func(i int) string {
			a, b = a+i%7, b+i*i%1000
			return row(i%7, i*i%1000)
		})
		for last, rows := range map[string]int{row(a, b): n, row(a, b) + "\n\nSource: a survey": n, fmt.Sprint(a, ";"): n, row(a, 2*b): n + 1, row(2*a, 2*b): n + 1} {
			for _, format := range []string{"plain", "gzip"} {
				path := writeTempFile(t, compress(t, format, text+last))
				got := mustRead(t, path, Options{})
				if len(got.rows) != rows || strings.Contains(got.notes, fmt.Sprintf("line %d, a row of totals", n+2)) != (rows == n) {
					t.Errorf("%d rows and %q, %s: got %d with notes %q", n, last, format, len(got.rows), got.notes)
				}
				if got := readParts(t, path, 3); len(got) != rows {
					t.Errorf("%d rows and %q, %s, in parts: got %d", n, last, format, len(got))
				}
			}
		}
		if got := mustRead(t, writeTempFile(t, strings.Replace(text, "\n", fmt.Sprintf("\n;%d,%02d\n", b/100, b%100), 1)), Options{}); len(got.rows) != n {
			t.Errorf("%d rows below their total: got %d", n, len(got.rows))
		}
		for _, opts := range []Options{{}, {OnePass: true, KeepRecords: true}} {
			feedStdin(t, text+row(a, b), false)
			if got := mustRead(t, "-", opts); (len(got.rows) == n+1) != opts.KeepRecords || len(got.rows) < n {
				t.Errorf("%d rows from a pipe: got %d", n, len(got.rows))
			}
		}
	}
}
