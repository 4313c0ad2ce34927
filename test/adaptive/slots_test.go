package adaptive_test

import (
	"testing"

	"spillway/internal/testkit/sitesim"
)

// waits returns how long the visitors' pages of a stretch waited at the gateway. One that was lost waited for ever.
func waits(run *sitesim.Run, from, to float64) (waits []float64) {
	for _, r := range run.Results {
		if !r.Page || !r.Visitor || r.Asked < from || r.Asked >= to {
			continue
		}
		if wait := r.Sent - r.Asked; r.Served() {
			waits = append(waits, wait)
		} else {
			waits = append(waits, run.Site.Length)
		}
	}
	return waits
}

func slowCrawl(model sitesim.Model, seed uint64) story {
	visit := page(0.08)
	visit.Visitor = true
	s := newStory(model, 30, 70).seeded(seed).send(60, 0, 70, visit).send(40, 20, 70, sitesim.Request{Path: "/search/", Page: true, Work: 2})
	s.Measured = [][2]float64{{45, 70}}
	return s
}

func TestLongPollsAreNotBlamedWithACrawlOfSlowPages(t *testing.T) {
	for _, model := range []sitesim.Model{sitesim.Workers, sitesim.Processors} {
		for seed := range uint64(3) {
			run := sitesim.Simulate(slowCrawl(model, seed).send(40, 0, 70, longPoll).varied(0.4).Site, true, nil)
			if wait := sitesim.Quantile(waits(run, 45, 70), 0.5); run.Busy[0] < 0.75 || wait > 0.5 {
				t.Errorf("%v, seed %d: %.0f%% of the capacity was used, and visitors' pages waited %.1f s", model, seed, 100*run.Busy[0], wait)
			}
		}
	}
}

// These polls surge with the crawl, so nothing tells them from it.
func TestPagesGetSlotsWhileBlamedLongPollsHoldTheRest(t *testing.T) {
	for seed := range uint64(3) {
		run := sitesim.Simulate(slowCrawl(sitesim.Processors, seed).send(60, 20, 70, longPoll).varied(0.4).Site, true, nil)
		if wait := sitesim.Quantile(waits(run, 30, 70), 0.5); wait > 2 {
			t.Errorf("seed %d: visitors' pages waited %.1f s", seed, wait)
		}
	}
}

func TestLongPollsInAColdStartsBacklogDoNotLeaveTheOriginIdle(t *testing.T) {
	for seed := range uint64(4) {
		s := newStory(sitesim.Workers, 8, 30).seeded(seed).send(4, 0, 30, longPoll).send(160, 0, 30, page(0.4)).varied(0.4)
		s.Measured = [][2]float64{{sitesim.Settling, 30}}
		if busy := sitesim.Simulate(s.Site, true, nil).Busy[0]; busy < 0.85 {
			t.Errorf("seed %d: %.0f%% of the capacity was used", seed, 100*busy)
		}
	}
}
