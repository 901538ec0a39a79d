package curve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
)

func notFinite(v float64) bool { return !num.Finite(v) }

// findInTiles returns the first non-empty result of inspect, over the tiles of all ranks.
func (p *problem) findInTiles(inspect func(*workspace, *block.Block[float64]) string) (finding string) {
	err := p.reader.Each(1, formula.TileRows, func(worker, _ int, tile *block.Block[float64]) {
		if finding == "" {
			finding = inspect(p.workspace(worker), tile)
		}
	})
	p.err = cmp.Or(p.err, err)
	for rank, other := range cluster.Gather(p.communicator, finding) {
		if rank == 0 || finding == "" {
			finding = other
		}
	}
	return finding
}

// checkTargets makes sure that the left side has a value in every row.
func (p *problem) checkTargets() error {
	if p.curve.Target == nil {
		return nil
	}
	finding := p.findInTiles(func(w *workspace, tile *block.Block[float64]) string {
		if r := slices.IndexFunc(w.target.TransformTargets(tile.Y), notFinite); r >= 0 {
			return strconv.FormatFloat(tile.Y[r], 'g', -1, 64)
		}
		return ""
	})
	if finding != "" {
		return fmt.Errorf("%s is undefined where the target is %s; correct those rows, or name the value with %v", p.curve.TargetText, finding, advice.NA)
	}
	return p.err
}

// describeNonFiniteRow says where the formula or a derivative is not finite at the start, if anywhere.
func (f *fitter) describeNonFiniteRow() string {
	p := f.all
	p.x = f.Variables.Start()
	return p.findInTiles(func(w *workspace, tile *block.Block[float64]) string {
		p.computeOutputs(w, w.jacobian, tile)
		for output := range len(p.variables) + 1 {
			values := w.jacobian.Output(output)
			r := slices.IndexFunc(values, notFinite)
			if r < 0 {
				continue
			}
			description := fmt.Sprint("the formula is ", values[r])
			switch link := f.Loss.Family().Link; {
			case output > 0:
				description = fmt.Sprintf("the formula's derivative in %q is %v", f.Variables[output-1].Name, values[r])
			case link != loss.IdentityLink:
				description = "the formula is not " + link.Range()
			}
			return description + " at the start" + p.describeRow(w.jacobian, r) + "; start where it is defined for every row, or leave such rows out"
		}
		return ""
	})
}

func (p *problem) describeRow(program *formula.Program, r int) string {
	var cells []string
	for i, feature := range p.curve.Features {
		cells = append(cells, fmt.Sprintf("%s = %v", p.data.Schema().Inputs[feature].Name, program.Column(i, r+1)[r]))
	}
	if cells == nil {
		return ""
	}
	return ", in the row with " + strings.Join(cells, " and ")
}
