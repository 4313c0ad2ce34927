package adaptive_test

import (
	"fmt"
	"math"
	"testing"

	"spillway/internal/testkit/sitesim"
)

// varied spreads the work of the requests about its mean.
func (s story) varied(spread float64) story {
	for _, r := range s.Requests {
		r.Work *= math.Exp(spread*s.random.NormFloat64() - spread*spread/2)
	}
	return s
}

func TestAColdStartUnderSlowPagesLosesNothing(t *testing.T) {
	for _, rate := range []float64{3, 20, 100} {
		for _, work := range []float64{1, 2} {
			for _, spread := range []float64{0, 0.5} {
				t.Run(fmt.Sprintf("%v a second of %v s ±%v", rate, work, spread), func(t *testing.T) {
					s := newStory(sitesim.Workers, int(2*rate*work), 40).send(rate, 0, 40, page(work)).varied(spread)
					if run := sitesim.Simulate(s.Site, true, nil); run.Lost(0) > 0 {
						t.Errorf("%d of %d requests were lost", run.Lost(0), len(run.Results))
					}
				})
			}
		}
	}
}

func TestAColdStartUnderPagesOfManySecondsLosesNothing(t *testing.T) {
	for _, work := range []float64{6, 10} {
		for seed := range uint64(3) {
			run := sitesim.Simulate(roomy(120).seeded(seed).send(20, 0, 120, page(work)).varied(0.2).Site, true, nil)
			if lost := run.Lost(0); lost > 0 {
				t.Errorf("pages of %v s, seed %d: %d of %d were lost", work, seed, lost, len(run.Results))
			}
		}
	}
}

func TestAPoolOfNothingButLongPollsLosesNothing(t *testing.T) {
	for _, rate := range []float64{1, 5, 100} {
		for _, events := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v a second, events %t", rate, events), func(t *testing.T) {
				s := newStory(sitesim.Workers, 8, 200).send(rate, 0, 200, longPoll)
				for _, r := range s.Requests {
					if events {
						r.Idle *= min(2*s.random.Float64(), 1)
					}
				}
				if run := sitesim.Simulate(s.Site, true, nil); run.Lost(0) > 0 {
					t.Errorf("%d of %d long polls were lost", run.Lost(0), len(run.Results))
				}
			})
		}
	}
}

func TestAFloodOfFetchesFromAColdStartIsNotTakenForLongPolls(t *testing.T) {
	for _, model := range []sitesim.Model{sitesim.Workers, sitesim.Processors, sitesim.EventLoop} {
		t.Run(model.String(), func(t *testing.T) {
			s := newStory(model, 8, 40).send(400, 0, 40, sitesim.Request{Path: "/api/search", Work: 0.1})
			s.Measured = [][2]float64{{sitesim.Settling, 40}}
			run, took, served := sitesim.Simulate(s.Site, true, nil), 0.0, 0.0
			for _, r := range run.Results {
				if r.Served() && r.Sent >= sitesim.Settling {
					took, served = took+r.Ended-r.Sent, served+1
				}
			}
			if run.Busy[0] < 0.9 || took > 0.2*served {
				t.Errorf("%.0f%% of the capacity was used, and fetches of 0.1 s took %.2f s", 100*run.Busy[0], took/served)
			}
		})
	}
}

func TestLongPollsFromAColdStartDoNotCloseTheSiteToACrawlSoonAfter(t *testing.T) {
	s := newStory(sitesim.Workers, 8, 50).send(5, 0, 50, longPoll).send(16, 8, 50, page(0.1)).send(320, 15, 50, page(0.1))
	s.Measured = [][2]float64{{15 + sitesim.Settling, 50}}
	wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil))
}

func TestACrawlOfProcessorsFromAColdStartIsNotDoubledAgainAndAgain(t *testing.T) {
	for _, seed := range []uint64{4059, 4267, 5001, 5098, 5145, 5283, 5422, 5693, 7080} {
		if o := sitesim.Simulate(sitesim.Overloaded(seed, 15), true, nil).Overload(); o.Latency > 6 {
			t.Errorf("seed %d: pages took %.1f times their unloaded time", seed, o.Latency)
		}
	}
}

// In these, a few early answers are unlike the rest, or health checks are all that the pool has timed.
func TestFirstAnswersThatMisleadLoseNothing(t *testing.T) {
	seeds := map[string][]uint64{
		"Slow pages":                                        {5145, 5222},
		"Long polls":                                        {5015, 5087, 5308, 5383},
		"Long polls and slow pages":                         {5090, 5114},
		"Slow pages after 30 s of health checks":            {5003, 5078, 5329},
		"Slow calls after 30 s of health checks":            {5033, 5060},
		"Slow calls after 30 s of a page every few seconds": {5237, 5297},
		"Long polls after 30 s of a page every few seconds": {5062, 5232, 5398, 6127, 8019},
		"Calls that turn slower and busier, beside pages":   {5132},
	}
	for _, mix := range sitesim.StartMixes {
		for _, seed := range seeds[mix.Name] {
			if lost := sitesim.Simulate(mix.Site(seed), true, nil).Lost(0); lost > 0 {
				t.Errorf("%s, seed %d: %d requests were lost", mix.Name, seed, lost)
			}
		}
		delete(seeds, mix.Name)
	}
	if len(seeds) > 0 {
		t.Errorf("there are no mixes for %v", seeds)
	}
	for _, seed := range []uint64{5091, 5480} {
		if lost := sitesim.Simulate(sitesim.Calm(seed, 60), true, nil).Lost(0); lost > 0 {
			t.Errorf("calm seed %d: %d requests were lost", seed, lost)
		}
	}
}

func TestLongPollsThatAScriptPostsLoseNothing(t *testing.T) {
	posted := longPoll
	posted.Method = "POST"
	if lost := sitesim.Simulate(roomy(100).send(5, 0, 100, posted).Site, true, nil).Lost(0); lost > 0 {
		t.Errorf("%d long polls were lost", lost)
	}
}
