module github.com/descent/descent/internal/report/browsertest

go 1.27.0

require (
	github.com/chromedp/cdproto v0.162.8
	github.com/chromedp/chromedp v0.25.0
)

require github.com/go-json-experiment/json v1.27.2 // indirect
