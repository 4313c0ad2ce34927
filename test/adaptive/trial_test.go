package adaptive_test

import (
	"fmt"
	"testing"

	"spillway/internal/admission"
	"spillway/internal/admission/adaptive"
	"spillway/internal/testkit/sitesim"
)

// withSlugs gives each page a path that no other shares, so that all are judged by their family.
func (s story) withSlugs() story {
	for _, r := range s.Requests {
		if r.Page {
			word := []byte("/......")
			for i := range word[1:] {
				word[1+i] = byte('a' + s.random.IntN(26))
			}
			r.Path = string(word)
		}
	}
	return s
}

func TestAnOverloadTakenForSlowRequestsIsLimitedInTheEnd(t *testing.T) {
	fetch := func(work float64) sitesim.Request { return sitesim.Request{Path: "/api/x", Work: work} }
	for name, s := range map[string]story{
		"an origin that takes 4 s to boot": newStory(sitesim.Workers, 8, 150).send(120, 0, 150, fetch(0.1)).varied(0.3).frozen(0, 4),
		"processors that take 4 s to boot": newStory(sitesim.Processors, 8, 200).send(120, 0, 200, fetch(0.1)).varied(0.3).frozen(0, 4),
		"pages of 1 s on processors":       newStory(sitesim.Processors, 8, 120).send(16, 0, 120, page(1)).varied(0.3),
		"calls of 4 s":                     newStory(sitesim.Workers, 8, 300).send(3, 0, 300, fetch(4)).varied(0.3),
	} {
		t.Run(name, func(t *testing.T) {
			var last admission.ScopeStatus
			sitesim.Simulate(s.Site, true, func(_ float64, pool admission.ScopeStatus) { last = pool })
			if at := last.Axes[0].Use; at > 40 {
				t.Errorf("after %v s, the origin has %d requests. The limit is %v: %s", s.Length, at, last.AdaptiveState, last.AdaptiveWhy)
			}
		})
	}
}

func TestLongPollsFromAColdStartDoNotExcuseACrawlOfSlugs(t *testing.T) {
	s := newStory(sitesim.Workers, 8, 50).send(5, 0, 50, longPoll).send(16, 8, 50, page(0.1)).send(320, 15, 50, page(0.1)).withSlugs()
	s.Measured = [][2]float64{{15 + sitesim.Settling, 50}}
	wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil))
}

func TestSlowRequestsThatAreNewToAPoolLoseNothing(t *testing.T) {
	probed := func() story { return roomy(120).send(0.2, 0, 120, sitesim.Request{Path: "/healthz", Work: 0.002}) }
	for name, s := range map[string]story{
		"pages after health checks": probed().send(20, 30, 120, page(2)),
		"calls after health checks": probed().send(20, 30, 120, sitesim.Request{Path: "/api/chat", Work: 8}),
		"files from a cold start":   roomy(120).send(20, 0, 120, sitesim.Request{Path: "/bundles/a.js", Work: 2}),
	} {
		t.Run(name, func(t *testing.T) {
			if run := sitesim.Simulate(s.varied(0.3).Site, true, nil); run.Lost(0) > 0 {
				t.Errorf("%d of %d requests were lost at an origin with no limit of its own", run.Lost(0), len(run.Results))
			}
		})
	}
}

func TestTheQueuesOfASmallSlowOriginWithRoomAreNoBacklog(t *testing.T) {
	for _, model := range []sitesim.Model{sitesim.Workers, sitesim.Processors} {
		for seed := range uint64(5) {
			s := newStory(model, 8, 300).seeded(seed)
			s.send(0.65*8/4, 0, 300, sitesim.Request{Path: "/api/x", Work: 4}).varied(0.5)
			if lost := sitesim.Simulate(s.Site, true, nil).Lost(0); lost > 0 {
				t.Errorf("%v, seed %d: %d requests were lost", model, seed, lost)
			}
		}
	}
}

func TestAColdStartUnderLongPollsAndPagesLosesNothing(t *testing.T) {
	for name, pages := range map[string]struct{ rate, work float64 }{"slow pages": {5, 2}, "occasional pages": {0.3, 0.1}} {
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				s := roomy(200).seeded(seed)
				s.send(5, 0, 200, longPoll).send(pages.rate, 0, 200, page(pages.work)).varied(0.3)
				limited, bare := sitesim.Simulate(s.Site, true, nil), sitesim.Simulate(s.Site, false, nil)
				if lost := limited.Lost(0); lost > 0 {
					t.Errorf("%d of %d requests were lost, and p99 went from %.2f s to %.2f s", lost, len(bare.Results), bare.P99(), limited.P99())
				}
			})
		}
	}
}

func TestAQuickAPIOfManyPathsIsNotTakenForHealthChecks(t *testing.T) {
	for seed := range uint64(3) {
		s := roomy(120).seeded(seed).send(5, 30, 120, longPoll)
		for path := range 40 {
			s.send(0.75, 0, 120, sitesim.Request{Path: fmt.Sprintf("/api/%c%c", 'a'+path/26, 'a'+path%26), Work: 0.005})
		}
		if lost := sitesim.Simulate(s.varied(0.3).Site, true, nil).Lost(0); lost > 0 {
			t.Errorf("seed %d: %d requests were lost", seed, lost)
		}
	}
}

func TestAFloodOfCallsThatShareProcessorsIsNotTakenForLongPolls(t *testing.T) {
	for seed := range uint64(4) {
		s := newStory(sitesim.Processors, 4, 60).seeded(seed).send(0.5, 0, 60, sitesim.Request{Path: "/healthz", Work: 0.002})
		s.send(120, 30, 60, sitesim.Request{Path: "/api/search", Work: 0.1}).varied(0.3)
		most := 0
		sitesim.Simulate(s.Site, true, func(_ float64, pool admission.ScopeStatus) { most = max(most, pool.Axes[0].Use) })
		if most > 200 {
			t.Errorf("seed %d: the origin had %d requests at once", seed, most)
		}
	}
}

// No call is answered in its first 3 s, and once they are taken for long polls hardly any ever is.
func TestLateHealthChecksShowThatPresumedLongPollsAreABacklog(t *testing.T) {
	for seed := range uint64(4) {
		s := newStory(sitesim.Processors, 4, 60).seeded(seed).send(0.5, 0, 60, sitesim.Request{Path: "/healthz", Work: 0.002})
		s.send(200, 30, 60, sitesim.Request{Path: "/api/search", Work: 0.3}).varied(0.1)
		var last admission.ScopeStatus
		sitesim.Simulate(s.Site, true, func(_ float64, pool admission.ScopeStatus) { last = pool })
		if last.AdaptiveState != adaptive.Limiting {
			t.Errorf("seed %d: after 30 s of flood the limit is %v, and the origin has %d requests", seed, last.AdaptiveState, last.Axes[0].Use)
		}
	}
}

func TestAPauseDoesNotMakeLongPollsABacklog(t *testing.T) {
	for seed := range uint64(4) {
		s := roomy(100).seeded(seed).send(1, 0, 100, sitesim.Request{Path: "/healthz", Work: 0.002}).send(10, 30, 100, longPoll).frozen(40, 4)
		acted := false
		run := sitesim.Simulate(s.Site, true, func(_ float64, pool admission.ScopeStatus) { acted = acted || pool.AdaptiveState == adaptive.Limiting })
		if acted || run.Lost(0) > 0 {
			t.Errorf("seed %d: %d requests were lost; the limit acted: %t", seed, run.Lost(0), acted)
		}
	}
}
