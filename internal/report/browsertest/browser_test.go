// Package browsertest opens reports in headless Chromium. It is a module of its
// own, which keeps the browser's driver out of the product's dependencies.
package browsertest

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page to this `directory`")

const hostile = "<script>"

type example struct {
	name   string
	args   []string
	charts int      // at least
	text   []string // that must be shown
}

var examples = []example{
	{"diverged", strings.Fields("minimize 0.5*(w-3)^2 --start w=0 --lr 2.1"), 5, []string{"Diverged", "use --lr 1", "diverging"}},
	{"valley", strings.Fields("minimize (1-x)^2+100*(y-x^2)^2 --start x=-1.2,y=1 --lr 0.001 --momentum 0.9 --max-steps 300"), 5, []string{"ill-conditioned"}},
	{"undefined", strings.Fields("minimize x-log(x) --start x=-1"), 0, []string{"NaN at the start"}},
	{"regression", strings.Fields("fit houses.csv --target price --lr 0.5 --validation 0.2"), 9, []string{"Better than the baseline", "Residuals", "Permutation importance", "Converged"}},
	{"classifier", strings.Fields("fit houses.csv --target sold --ignore price --cv 5"), 8, []string{"out-of-fold", "ROC curve", "Precision and recall", "Calibration", "Lift", "95%"}},
	{"count", strings.Fields("fit policies.csv --target claims --loss poisson --exposure years --ignore status"), 5, []string{"only training scores", "claims per exposure", "start: weekday"}},
	{"rare-class", strings.Fields("fit policies.csv --target status --ignore claims,years --hidden 16"), 7, []string{"Finds none of the “lapsed” rows", "restoring the weights"}},
	{"classes", strings.Fields("fit houses.csv --target district --validation 0.3"), 6, []string{"Confusion matrix", "harbour"}},
	{"curve", strings.Fields("fit houses.csv --formula price~a*area^b --start a=1000,b=1"), 6, []string{"The model through"}},
	{"diagnose", strings.Fields("diagnose houses.csv --target price --lr 2"), 6, []string{"stable limit", "Gradient noise"}},
	{"language", strings.Fields("lm train houses.csv --layers 1 --width 16 --context 16 --steps 200"), 3, []string{"Completed", "validation"}},
	{"hostile-labels", strings.Fields("fit hostile.csv --target label"), 3, []string{hostile, "</script><img src=x onerror=alert(1)>"}},
	{"hostile-axis", []string{"fit", "hostile.csv", "--target", "</script><b>", "--features", hostile}, 4, []string{hostile, "</script><b>"}},
}

var screens = []struct {
	name   string
	width  int64
	scheme string
}{{"desktop", 1200, "light"}, {"laptop", 1100, "light"}, {"phone", 375, "light"}, {"dark", 1200, "dark"}}

// inspectPage runs in the page. A chart counts as drawn if it has pixels of a strong colour, which only its series have.
const inspectPage = `({
	Charts: document.querySelectorAll(".chart").length,
	Drawn: [...document.querySelectorAll(".chart canvas")].filter(canvas => {
		const p = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
		let strong = 0;
		for (let i = 0; i < p.length; i += 4) strong += p[i + 3] > 60 && Math.max(p[i], p[i + 1], p[i + 2]) - Math.min(p[i], p[i + 1], p[i + 2]) > 100;
		return strong > 10;
	}).length,
	Text: document.body.innerText,
	Injected: document.querySelectorAll("main script, main img, main b").length,
	Overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
	Clipped: [...document.querySelectorAll(".scroll, .card")].filter(box => box.scrollWidth > box.clientWidth).length,
	Dark: Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 128,
})`

type pageState struct {
	Charts, Drawn, Injected, Overflow, Clipped int
	Text                                       string
	Dark                                       bool
}

func TestReports(t *testing.T) {
	browser, dir := startBrowser(t), t.TempDir()
	binary := prepare(t, dir)
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			path := filepath.Join(dir, e.name+".html")
			command := exec.Command(binary, append(e.args, "--report", path)...)
			command.Dir = dir
			if output, err := command.CombinedOutput(); err != nil && command.ProcessState.ExitCode() != 3 {
				t.Fatalf("%v: %s", err, output)
			}
			e.check(browser, t, (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String())
		})
	}
}

func (e *example) check(browser context.Context, t *testing.T, address string) {
	tab, closeTab := chromedp.NewContext(browser)
	defer closeTab()
	must(t, chromedp.Do(tab))
	getProblems := watchEvents(tab, t, address)
	for _, screen := range screens {
		_, err := chromedp.Call(tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		must(t, err)
		must(t, chromedp.Do(tab, chromedp.EmulateViewport(screen.width, 700), chromedp.Navigate(address)))
		seen, err := chromedp.Run(tab, chromedp.Evaluate[pageState](inspectPage))
		must(t, err)
		if seen.Charts < e.charts || seen.Drawn != seen.Charts || seen.Injected+seen.Overflow+seen.Clipped > 0 || seen.Dark != (screen.scheme == "dark") {
			t.Errorf("%s: expected at least %d charts, all drawn, and no injection, overflow or clipping; got %d charts, %d drawn, %d injected, %d px over, %d clipped, dark %v",
				screen.name, e.charts, seen.Charts, seen.Drawn, seen.Injected, seen.Overflow, seen.Clipped, seen.Dark)
		}
		for _, text := range e.text {
			if !strings.Contains(seen.Text, text) {
				t.Errorf("%s: the page does not show %q", screen.name, text)
			}
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(tab, chromedp.FullScreenshot(100))
			must(t, err)
			must(t, os.WriteFile(filepath.Join(*screenshots, e.name+"-"+screen.name+".png"), picture, 0o644))
		}
	}
	e.checkPrinting(tab, t)
	for _, problem := range getProblems() {
		t.Error(problem)
	}
}

// checkPrinting lays out the page, which is in dark mode, as a printer would on A4 paper.
func (e *example) checkPrinting(tab context.Context, t *testing.T) {
	const printableWidth = 703 // pixels
	if *screenshots != "" {
		printed, err := chromedp.Call(tab, page.PrintToPDF, page.PrintToPDFParams{PaperWidth: 8.27, PaperHeight: 11.69})
		must(t, err)
		must(t, os.WriteFile(filepath.Join(*screenshots, e.name+".pdf"), printed.Data, 0o644))
	}
	_, err := chromedp.Run(tab, chromedp.Evaluate[bool](`dispatchEvent(new Event("beforeprint"))`))
	must(t, err)
	_, err = chromedp.Call(tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: "print", Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	})
	must(t, err)
	must(t, chromedp.Do(tab, chromedp.EmulateViewport(printableWidth, 700)))
	seen, err := chromedp.Run(tab, chromedp.Evaluate[pageState](inspectPage))
	must(t, err)
	if seen.Drawn != seen.Charts || seen.Overflow+seen.Clipped > 0 || seen.Dark {
		t.Errorf("print: %d of %d charts drawn, %d px over, %d clipped, dark %v", seen.Drawn, seen.Charts, seen.Overflow, seen.Clipped, seen.Dark)
	}
}

// watchEvents gathers console messages, exceptions and requests for anything but the page, which must have been seen.
func watchEvents(tab context.Context, t *testing.T, address string) (getProblems func() []string) {
	var mutex sync.Mutex
	var all []string
	loaded := false
	must(t, chromedp.Listen(tab, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			loaded = loaded || e.Request.URL == address
			if e.Request.URL != address && !strings.HasPrefix(e.Request.URL, "data:") {
				all = append(all, "requested "+e.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			all = append(all, "threw "+e.ExceptionDetails.Exception.Description)
		case *runtime.EventConsoleAPICalled:
			all = append(all, fmt.Sprintf("wrote a %s to the console", e.Type))
		case *log.EventEntryAdded:
			all = append(all, "logged "+e.Entry.Text)
		}
	}))
	return func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		if !loaded {
			return []string{"saw no request for the page itself, so would have missed others"}
		}
		return slices.Clone(all)
	}
}

func startBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on PATH; install it to test the report in a browser")
	}
	opts := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium has no sandbox for root
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
	}
	for _, feature := range []string{"quic", "background-networking", "component-update", "sync", "dev-shm-usage"} {
		opts = append(opts, chromedp.Flag("disable-"+feature, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, opts...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	must(t, chromedp.Do(ctx))
	return ctx
}

// prepare builds the command and writes the examples' files.
func prepare(t *testing.T, dir string) (binary string) {
	binary = filepath.Join(dir, "descent.exe")
	if output, err := exec.Command("go", "build", "-C", "../../..", "-o", binary, "./cmd/descent").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	houses, err := exec.Command(binary, "example", "--rows", "4000").Output()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "houses.csv"), houses, 0o644))
	rows := hostile + ",</script><b>,label\n"
	for i := range 60 {
		rows += fmt.Sprintf("%d,%d,%s\n", i%17, i%17+i%13, []string{"plain", "</script><img src=x onerror=alert(1)>"}[i*i%7%2])
	}
	must(t, os.WriteFile(filepath.Join(dir, "hostile.csv"), []byte(rows), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "policies.csv"), generatePolicies(), 0o644))
	return binary
}

// generatePolicies returns a table with a date, a long name, a count over an exposure, and a rare class.
func generatePolicies() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	table := []byte("start,driver_age,registered_region_of_the_main_policyholder,years,claims,status\n")
	for range 6000 {
		day, age, region, years := random.IntN(1400), 18+random.IntN(60), random.IntN(4), 0.1+0.9*random.Float64()
		risk := 0.25*float64(region) - 0.02*float64(age) + 0.3*math.Cos(2*math.Pi*float64(day)/365)
		claims, status := 0, "renewed"
		for wait := random.ExpFloat64(); wait < years*math.Exp(risk-0.5); wait += random.ExpFloat64() {
			claims++
		}
		if random.Float64() < 0.07*math.Exp(1.5*risk) {
			status = "lapsed"
		}
		table = fmt.Appendf(table, "%s,%d,%s,%.2f,%d,%s\n",
			time.Date(2021, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), age, []string{"rural", "town", "suburb", "city"}[region], years, claims, status)
	}
	return table
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
