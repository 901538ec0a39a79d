package schema

import "slices"

// A FeatureGroup is the features of one input or, under a design, of one term.
type FeatureGroup struct {
	Name   string
	Inputs []int
	// Its features are those of [Schema.FeatureNames] from First up to End.
	First, End int
	// Reference names the level of a factor that has no feature, if the group is that factor alone.
	Reference string
}

// FeatureGroups lists the inputs, or the terms, in order. Indexed data has none.
func (s *Schema) FeatureGroups() (groups []FeatureGroup) {
	denseCount := s.DenseCount()
	if s.Design != nil {
		for _, t := range s.TermLayouts() {
			groups = append(groups, s.newTermGroup(&t, denseCount))
		}
		return groups
	}
	sparseStarts := s.sparseStarts()
	for i, first := range s.DenseStarts() {
		in := &s.Inputs[i]
		if in.DenseCount() == 0 {
			first = denseCount + sparseStarts[i]
		}
		groups = append(groups, FeatureGroup{Name: in.Name, Inputs: []int{i}, First: first, End: first + in.DenseCount() + in.sparseCount()})
	}
	return groups
}

func (s *Schema) newTermGroup(t *TermLayout, denseCount int) FeatureGroup {
	g := FeatureGroup{Name: t.Name, First: t.First}
	if t.Factors != nil {
		g.First += denseCount
	}
	g.End = g.First + t.FeatureCount()
	for _, index := range t.Variables {
		g.Inputs = append(g.Inputs, s.Design.Variables[index].Inputs()...)
	}
	slices.Sort(g.Inputs)
	g.Inputs = slices.Compact(g.Inputs)
	if t.Numbers == nil && len(t.Factors) == 1 && !t.isOneHot() {
		v := &s.Design.Variables[t.Factors[0]]
		g.Reference = s.Inputs[v.Input].LevelName(v.Reference)
	}
	return g
}
