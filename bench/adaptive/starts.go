package main

import (
	"fmt"
	"io"

	"spillway/internal/testkit/sitesim"
)

type startsCommand struct {
	untunedSeeds
	Sites uint64 `default:"200" help:"How many sites to generate with each mix."`
}

func (c *startsCommand) Run(out io.Writer) error {
	fmt.Fprintln(out, "| Traffic | Sites that lost nothing | Requests lost at the worst |\n|---|--:|--:|")
	for _, mix := range sitesim.StartMixes {
		unharmed, worst := 0, 0.0
		for seed := c.First; seed < c.First+c.Sites; seed++ {
			run := sitesim.Simulate(mix.Site(seed), true, nil)
			lost := run.Lost(0)
			if worst = max(worst, float64(lost)/float64(len(run.Results))); lost == 0 {
				unharmed++
			}
		}
		fmt.Fprintf(out, "| %s | %d of %d | %.1f%% |\n", mix.Name, unharmed, c.Sites, 100*worst)
	}
	return nil
}
