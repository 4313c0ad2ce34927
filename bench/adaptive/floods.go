package main

import (
	"fmt"
	"io"

	"spillway/internal/admission"
	"spillway/internal/testkit/sitesim"
)

type floodsCommand struct {
	untunedSeeds
	Sites uint64 `default:"300" help:"How many sites to generate."`
}

func (c *floodsCommand) Run(out io.Writer) error {
	times := map[sitesim.Model][]float64{}
	for seed := c.First; seed < c.First+c.Sites; seed++ {
		site := sitesim.Flooded(seed)
		onset := site.Length - sitesim.FloodLength
		lastBacklog := onset
		sitesim.Simulate(site, true, func(at float64, pool admission.ScopeStatus) {
			if pool.Axes[0].Use > 5*site.Size+5 {
				lastBacklog = at
			}
		})
		times[site.Model] = append(times[site.Model], lastBacklog-onset)
	}
	fmt.Fprintln(out, "| Origin | Sites | Backlog gone: median | Within 15 s | Not within 2 minutes |\n|---|--:|--:|--:|--:|")
	for _, model := range []sitesim.Model{sitesim.Workers, sitesim.Processors, sitesim.EventLoop} {
		soon, never := 0, 0
		for _, took := range times[model] {
			if took <= 15 {
				soon++
			} else if took > sitesim.FloodLength-1 {
				never++
			}
		}
		fmt.Fprintf(out, "| %v | %d | %.0f s | %d | %d |\n", model, len(times[model]), sitesim.Quantile(times[model], 0.5), soon, never)
	}
	return nil
}
