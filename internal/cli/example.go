package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/spf13/cobra"
)

func newExampleCommand() *cobra.Command {
	var kind string
	var rows int
	var seed uint64
	kinds := slices.Sorted(maps.Keys(exampleTables))
	cmd := &cobra.Command{
		Use:   "example",
		Short: "Write a generated table to try things on",
		Long: `Write a generated table as CSV. Each kind starts with an identifier.

  houses     numbers with missing cells, a text column, a price, a count (viewings) and a label (sold)
  policies   motor insurance: the years insured, rating factors, and the number and cost of claims
  wages      workers, in firms of 20 whose wages are correlated
  customers  subscriptions, with a label (churn)`,
		Example: "  descent example | descent fit - --target price",
		Args:    requireArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			table, known := exampleTables[kind]
			switch {
			case rows < 0:
				return usagef("--rows takes a number of 0 or more, not %d", rows)
			case !known:
				return usagef("unknown --kind %q; choose %s", kind, joinAlternatives(kinds))
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			fmt.Fprintln(out, table.header)
			generate := table.newGenerator(rand.New(rand.NewPCG(seed, 0)))
			for id := 1; id <= rows && cmd.Context().Err() == nil; id++ {
				fmt.Fprintln(out, generate(id))
			}
			return cmp.Or(out.Flush(), cmd.Context().Err())
		},
	}
	registerChoiceFlag(cmd, &kind, "kind", "houses", "the table", kinds)
	cmd.Flags().IntVar(&rows, "rows", 1000, "number of rows")
	cmd.Flags().Uint64Var(&seed, "seed", 0, "seed of the random numbers")
	return cmd
}
