// Package seeded makes the property tests of any package that imports it repeat. The flag -rapid.seed gives other cases.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // declares the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
