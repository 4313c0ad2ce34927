package main

import (
	"fmt"
	"io"
	"slices"

	"spillway/internal/testkit/sitesim"
)

const (
	calmLength = 60.0
	// stretch is how long an overloaded site is judged for, from sitesim.Settling after each change.
	stretch = 15.0
)

type simulateCommand struct {
	untunedSeeds
	Sites  uint64 `default:"300" help:"How many calm sites to generate, and how many overloaded ones."`
	Misses bool   `help:"List each site that misses a target."`
}

func (c *simulateCommand) Run(out io.Writer) error {
	c.calm(out)
	c.overloaded(out)
	return nil
}

func (c *simulateCommand) calm(out io.Writer) {
	var p99s, lostShares []float64
	var losing, slower, requests, lost int
	for seed := c.First; seed < c.First+c.Sites; seed++ {
		site := sitesim.Calm(seed, calmLength)
		h := harmOf(sitesim.Simulate(site, true, nil), sitesim.Simulate(site, false, nil))
		p99s, lostShares = append(p99s, h.p99), append(lostShares, float64(h.lost)/float64(max(h.requests, 1)))
		requests, lost, losing = requests+h.requests, lost+h.lost, losing+min(h.lost, 1)
		if h.p99 > mostP99 {
			slower++
		}
		if c.Misses && (h.lost > 0 || h.p99 > mostP99) {
			fmt.Fprintf(out, "seed %d, %v: %v\n", seed, site, h)
		}
	}
	fmt.Fprintf(out, "Calm: %d of %d sites lost a request (%d of %d requests; %.1f%% at the worst site). p99 is %.2fx at the median site, over %.1fx at %d, and %.2fx at the worst.\n\n",
		losing, c.Sites, lost, requests, 100*slices.Max(lostShares), sitesim.Quantile(p99s, 0.5), mostP99, slower, slices.Max(p99s))
}

func (c *simulateCommand) overloaded(out io.Writer) {
	const ofReports = "any, crawled on pages of 1 to 4 s"
	groups := map[string][]sitesim.Overload{}
	for seed := c.First; seed < c.First+c.Sites; seed++ {
		site := sitesim.Overloaded(seed, stretch)
		o, group := sitesim.Simulate(site, true, nil).Overload(), site.Model.String()
		if slices.Contains(site.Traits, "crawls-reports") {
			group = ofReports
		}
		groups[group] = append(groups[group], o)
		if c.Misses && !onTarget(o) {
			fmt.Fprintf(out, "seed %d, %v: %+.2f\n", seed, site, o)
		}
	}
	fmt.Fprintln(out, "| Origin | Sites on target | Capacity used: median, tenth worst in 100, worst | Latency: the same | Whole page: median |\n|---|--:|--:|--:|--:|")
	for _, group := range []string{sitesim.Workers.String(), sitesim.Processors.String(), sitesim.EventLoop.String(), ofReports} {
		var busy, latency, whole []float64
		passed := 0
		for _, o := range groups[group] {
			if busy, latency, whole = append(busy, 100*o.Busy), append(latency, o.Latency), append(whole, o.Whole); onTarget(o) {
				passed++
			}
		}
		q := sitesim.Quantile
		fmt.Fprintf(out, "| %s | %d of %d | %.0f%%, %.0f%%, %.0f%% | %.2fx, %.2fx, %.1fx | %.2fx |\n", group, passed, len(busy),
			q(busy, 0.5), q(busy, 0.1), q(busy, 0), q(latency, 0.5), q(latency, 0.9), q(latency, 1), q(whole, 0.5))
	}
}

func onTarget(o sitesim.Overload) bool { return o.Busy >= leastBusy && o.Latency <= mostLatency }
