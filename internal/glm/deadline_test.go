package glm

import (
	"strings"
	"testing"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/recipe"
)

func TestAnExpiredDeadlineEndsEveryKindOfFit(t *testing.T) {
	const limit = 2 * time.Second
	narrow, _ := newSeparatedTable(3, 2, true)
	wide, _ := newSeparatedTable(wideLevelCount, 2, true)
	for name, adjust := range map[string]func(*Config){
		"logistic":         func(c *Config) { c.Loss.Kind = loss.Logistic },
		"quantile":         func(c *Config) { c.Loss = loss.Function{Kind: loss.Quantile, Quantile: 0.5} },
		"huber":            func(c *Config) { c.Loss.Kind = loss.Huber },
		"cross-validation": func(c *Config) { c.L1 = Penalty{Given: true, Auto: true} },
		"momentum":         func(c *Config) { c.Recipe.Method = recipe.Momentum },
		"batches":          func(c *Config) { c.Recipe.Batch = 8 },
		"exact":            func(c *Config) { c.Recipe.Method = recipe.Exact },
	} {
		for _, table := range []*testTable{narrow, wide} {
			if name == "exact" && table == wide {
				continue // its one tile is slow
			}
			config := newConfig(loss.Squared)
			config.Recipe.MaxTime, config.Recipe.Started = limit, time.Now().Add(-limit)
			adjust(&config)
			fit := fitTable[float64](t, table, config)
			if fit.Status != descent.OutOfTime || fit.Steps > 0 && name != "batches" || fit.Body == nil || !strings.Contains(fit.Reason, limit.String()) {
				t.Errorf("%s, %d rows: status %v after %d steps: %s", name, len(table.y), fit.Status, fit.Steps, fit.Reason)
			}
		}
	}
}
