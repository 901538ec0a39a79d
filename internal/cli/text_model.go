package cli

import (
	"fmt"
	"strings"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/num"
)

// describeModel says in a line what a model predicts, and from what.
func describeModel(m *fitted.Model) string {
	d := m.Description()
	s := d.Schema
	target := fmt.Sprintf("%q", s.Target.Name)
	if len(s.Classes) == 2 {
		target += fmt.Sprintf(" (%s against %s)", s.Classes[1], s.Classes[0])
	} else if len(s.Classes) > 2 {
		target += fmt.Sprintf(" (%d classes)", len(s.Classes))
	}
	inputs := num.FormatCount(len(s.Inputs), "column")
	if s.Indexed {
		inputs = fmt.Sprintf("%d sparse features", len(s.Indices))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s model of %s from %s and %s, with the %s loss", m.Body().Kind(), target, inputs, num.FormatCount(d.Training.Rows, "row"), d.Loss.Kind)
	if d.Loss.Quantile > 0 {
		fmt.Fprintf(&text, " at %v", d.Loss.Quantile)
	}
	if d.Loss.Power > 0 {
		fmt.Fprintf(&text, " of power %v", d.Loss.Power)
	}
	if d.Network != nil {
		text.WriteString(", " + d.Network.String())
	}
	for _, penalty := range (namedNumbers{{"l1", d.Training.L1}, {"l2", d.Training.L2}}) {
		if penalty.value > 0 {
			fmt.Fprintf(&text, ", %s = %.3g", penalty.name, penalty.value)
		}
	}
	if linear, ok := m.Body().(*fitted.Linear); ok && len(linear.Separating) > 0 {
		text.WriteString(" on the separating coefficients")
	}
	if s.Design != nil {
		text.WriteString("\n" + s.Design.Formula)
	}
	if d.Formula != nil {
		text.WriteString("\n" + d.Formula.Text)
	}
	return text.String()
}
