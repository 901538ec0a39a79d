package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// FindPositiveClass returns the index of a label among two classes. Case, and the spelling
// of a number, matter only if they tell the classes apart.
func (s *Schema) FindPositiveClass(label string) (int, error) {
	if len(s.Classes) != 2 {
		return 0, fmt.Errorf("the target %q does not hold two classes", s.Target.Name)
	}
	if class, found := s.ClassAliases[label]; found {
		return class, nil
	}
	spellings := []string{label}
	if value, err := strconv.ParseFloat(label, 64); err == nil {
		spellings = append(spellings, NumberLabel(value))
	}
	for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for _, spelling := range spellings {
			if class := slices.IndexFunc(s.Classes, func(name string) bool { return equal(name, spelling) }); class >= 0 {
				return class, nil
			}
		}
	}
	return 0, fmt.Errorf("%q is no class of %q, which has %q and %q", label, s.Target.Name, s.Classes[0], s.Classes[1])
}
