package cli

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/descent/descent/internal/exporttest"
)

const awkwardName = `o'dd "na$me"; --`

var (
	trainedCities = []string{"New York", "O'Brien", "École", `say "hi"`, "x'); DROP TABLE t;--", "two\nlines", "Rio de Janeiro", "hills", "Type A", ""}
	// otherCities are other spellings of those, and levels that training never sees.
	otherCities = []string{
		"NEW YORK", "new  york", " New York ", "New\u00a0York", "nEW york", "O’Brien", "ÉCOLE", "e\u0301cole", "rio De JANEIRO", "Hills.", "HiLLs",
		"type a", "Type a", "New York City", "Atlantis", "NA", "unknown", "Unknown", "hills\t", "\u00a0Hills",
	}
)

// An exportTable is one table as a file spells it, and as an export takes it.
type exportTable struct {
	names        []string
	file, export exporttest.Columns
}

func (e *exportTable) addCell(name, fileCell, exportCell string) {
	if e.file[name] == nil {
		e.names = append(e.names, name)
	}
	e.file[name], e.export[name] = append(e.file[name], fileCell), append(e.export[name], exportCell)
}

func (e *exportTable) formatCSV() string {
	records := [][]string{e.names}
	for r := range e.file["x"] {
		var record []string
		for _, name := range e.names {
			record = append(record, e.file[name][r])
		}
		records = append(records, record)
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(records) // writing to a Builder cannot fail
	return text.String()
}

// generateExportTable has every kind of column. New data also has other spellings, unseen levels and wider ranges.
func generateExportTable(rowCount int, isNew bool) *exportTable {
	random := rand.New(rand.NewPCG(uint64(rowCount), 1))
	e := &exportTable{file: exporttest.Columns{}, export: exporttest.Columns{}}
	cities, codes, flags, zones, span := trainedCities, []string{"AA", "Aa", "aa", "B1"}, []string{"True", "False"}, []string{"10", "20", "30"}, 1.0
	if isNew {
		cities, codes, span = slices.Concat(cities, otherCities), append(codes, "aA", "b1", "C7", ""), 1.5
		flags, zones = append(flags, "1", "0", "TRUE", "f", "maybe"), append(zones, "20.0", "40", "-999", "")
	}
	add := func(name, cell string) { e.addCell(name, cell, cell) }
	addNumber := func(name string, v float64) { add(name, strconv.FormatFloat(v, 'f', 4, 64)) }
	addOrOmit := func(name, fileCell, exportCell string) {
		if random.IntN(12) == 0 {
			fileCell, exportCell = "", ""
		}
		e.addCell(name, fileCell, exportCell)
	}
	for r := range rowCount {
		x, dose, percent, seconds := 4*span*random.Float64(), float64(random.IntN(9)), random.IntN(100), random.IntN(200_000)
		city, code, odd := r%len(cities), random.IntN(len(codes)), strconv.FormatFloat(math.Exp(2*span*random.NormFloat64()), 'f', 4, 64)
		moment := time.Date(1999, 1, 1, 0, 0, 0, 0, time.FixedZone("", 1800*(random.IntN(9)-4))).Add(time.Duration(span * random.Float64() * float64(3*365*24*time.Hour)))
		if random.IntN(15) == 0 {
			odd = "-999"
		}
		addNumber("x", x)
		addNumber("dose", dose)
		add("year", strconv.Itoa(2020+random.IntN(int(3*span))))
		addOrOmit(awkwardName, odd, odd)
		addOrOmit("share", fmt.Sprintf("%d%%", percent), fmt.Sprint(float64(percent)/100))
		addOrOmit("wait", fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), strconv.Itoa(seconds))
		add("city", cities[city])
		add("code", codes[code])
		add("flag", flags[random.IntN(len(flags))])
		add("zone", zones[random.IntN(len(zones))])
		stamp := moment.Format([]string{time.DateTime, time.RFC3339, "2006-01-02T15:04:05.000", "2006-01-02 15:04"}[r%4])
		addOrOmit("stamp", stamp, stamp)
		addOrOmit("day", moment.AddDate(-30, 0, 0).Format("02/01/2006"), moment.AddDate(-30, 0, 0).Format(time.DateOnly))
		clock := fmt.Sprintf("%d:%02d:%02d", random.IntN(24), random.IntN(60), random.IntN(60))
		addOrOmit("clock", clock, clock)
		exposure := 0.5 + random.Float64()
		addNumber("exposure", exposure)
		addNumber("shift", 0.1*random.NormFloat64())
		signal := math.Sin(2*x) + 0.1*float64(city-code) + 0.01*float64(percent) + 0.4*random.NormFloat64()
		addNumber("y", signal)
		addNumber("amount", exposure*math.Exp(0.5*signal))
		addNumber("count", math.Floor(exposure*math.Exp(signal)))
		addNumber("fraction", math.Round(10/(1+math.Exp(-signal)))/10)
		addNumber("response", 5/(1+9/(dose*dose))+0.1*random.NormFloat64())
		add("sold", []string{"no", "yes"}[min(1, max(0, int(signal+0.5+random.NormFloat64())))])
		add("grade", []string{"it's low", "mid", `"top"`}[min(2, max(0, int(signal+0.8+random.NormFloat64())))])
	}
	return e
}

const allFeatures = "--features x,4,share,wait,city,code,flag,zone,stamp,day,clock --categorical zone --na -999 --na unknown"

// exportCases are the flags of a fit for every kind of model.
var exportCases = []string{
	"--target y --missing impute " + allFeatures,
	"--target y --l1 0.02 --levels exact " + allFeatures,
	"--target y --loss huber --levels fold --offset shift " + allFeatures,
	"--target y --loss quantile --quantile 0.8 --features x,city",
	"--target y --features city,code",
	"--target count --loss poisson --exposure exposure --offset shift --l2 0.01 " + allFeatures,
	"--target count --loss negative-binomial --features x,code,exposure --exposure exposure",
	"--target count --loss tweedie --features x,city",
	"--target amount --loss gamma --features x,day",
	"--target fraction --loss binomial --features x,flag",
	"--target sold --l2 0.01 " + allFeatures,
	"--target sold --loss squared-hinge --l2 0.01 --features x,city",
	"--target grade --l2 0.01 " + allFeatures,
	"--target grade --loss squared-hinge --l2 0.01 --features code",
	"--target y --hidden 8,4 --epochs 3 " + allFeatures,
	"--target count --loss poisson --exposure exposure --hidden 6 --activation gelu --epochs 3 --features x,4",
	"--target sold --hidden 6 --activation tanh --dropout 0.2 --epochs 3 --features city,code",
	"--target grade --hidden 6 --activation sigmoid --epochs 3 " + allFeatures,
	"--target y --hidden auto --features x,share,city",
	"--target grade --hidden auto --features x,share,code",
	"--formula y~x*code+bs(share,df=6)+ns(x,df=4)+poly(wait,3)+city:flag+day --missing impute",
	"--formula log(amount)~0+code:flag+factor(year)+year:x+I(x>2)+I(dose==3)+I(2<=dose)+sqrt(x)+log1p(dose)+clock:flag --l2 0.001",
	"--formula count~C(code,ref='B1')*flag*city+code:bs(x,df=4)+offset(log(exposure)) --loss poisson --l2 0.01",
	"--formula grade~code*x+ns(share,df=3):poly(x,2)+erf(x) --l2 0.01",
	"--formula sold~code*x+code:flag+bs(dose,df=4) --hidden 6 --epochs 3",
	"--formula response~a/(1+(c/dose)^h) --start a=4,c=2,h=1",
	"--formula response~a*sigmoid(h*log(dose)-c) --start a=4,c=2,h=1",
	"--formula log(amount)~a*erf(x-2)+b*atan2(share,x-2)+c*softplus(-x)+d*cos(x)*asin(share)+f*max(tanh(x),share,0.3)+g*log1p(dose)/cosh(x) --start a=0,b=0,c=0,d=0,f=0,g=0",
	"--formula count~a*exp(k*share) --start a=1,k=0 --loss poisson --offset shift",
	"--formula sold~sigmoid(a+b*share) --start a=0,b=0 --loss logistic",
}

// forEachExportCase fits model.safetensors in a new directory, and calls check with what predict gives for the new data.
func forEachExportCase(t *testing.T, check func(t *testing.T, data *exportTable, expected [][]string, tolerance float64)) {
	data := generateExportTable(120, true)
	inTempDir(t, "train.csv", generateExportTable(300, false).formatCSV(), "new.csv", data.formatCSV())
	for i, flags := range exportCases {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Log(flags)
			expectSuccess(t, strings.Fields("fit train.csv --force --threads 1 "+flags)...)
			if strings.Contains(flags, "auto") && !strings.Contains(expectSuccess(t, "inspect", "model.safetensors", "--json"), `"splines": true`) {
				t.Fatal("the fit chose no network with splines, so this case covers none")
			}
			check(t, data, runPredictRecords(t, "model.safetensors", "new.csv"), findExportTolerance(flags))
		})
	}
}

func findExportTolerance(command string) float64 {
	if strings.Contains(command, "--hidden") { // a network computes in float32
		return 2e-5
	}
	return 1e-10
}

func runPredictRecords(t *testing.T, modelPath, dataPath string) [][]string {
	t.Helper()
	return parseRecords(t, expectSuccess(t, "predict", modelPath, dataPath))
}

func parseRecords(t *testing.T, text string) [][]string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return records
}

// expectPredictions compares columns with the records that predict wrote. An empty cell equals NaN.
func expectPredictions(t *testing.T, source string, actual exporttest.Columns, expected [][]string, tolerance float64) {
	t.Helper()
	for j, name := range expected[0] {
		if len(actual[name]) != len(expected)-1 {
			t.Fatalf("%s gave %d rows of %s, expected %d", source, len(actual[name]), name, len(expected)-1)
		}
		for r, cell := range actual[name] {
			expectedCell := expected[1+r][j]
			a, errA := strconv.ParseFloat(cell, 64)
			b, errB := strconv.ParseFloat(expectedCell, 64)
			isClose := errA == nil && errB == nil && math.Abs(a-b) <= tolerance*(1+math.Abs(b))
			bothAbsent := math.IsNaN(b) && (math.IsNaN(a) || cell == "")
			if !isClose && cell != expectedCell && !bothAbsent {
				t.Fatalf("%s gave %q for %s in row %d, expected %q", source, cell, name, r, expectedCell)
			}
		}
	}
}
