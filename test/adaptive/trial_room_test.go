package adaptive_test

import (
	"testing"

	"spillway/internal/testkit/sitesim"
)

// Every origin here is unlimited, so a request that the gateway refuses is harm.
func TestATrialDoesNotHarmAnOriginWithRoom(t *testing.T) {
	const hour = 3600
	chat := func(work float64) sitesim.Request { return sitesim.Request{Path: "/api/chat", Work: work} }
	failure := sitesim.Request{Path: "/api/chat", Status: 502, Work: 0.002}
	for _, c := range []struct {
		name   string
		length float64
		write  func(story) story
	}{
		{"an upstream twice as slow", 240, func(s story) story {
			return s.send(5, 0, 240, chat(10)).changed(sitesim.Change{At: 30, Cost: 2})
		}},
		{"an upstream half as slow again", 240, func(s story) story {
			return s.send(5, 0, 240, chat(10)).changed(sitesim.Change{At: 20, Cost: 1.5})
		}},
		{"calls beside polls that end in 504", 240, func(s story) story {
			return s.send(5, 0, 240, chat(10)).send(5, 0, 240, sitesim.Request{Path: "/api/poll", Status: 504, Idle: 10})
		}},
		{"quick failures beside pages", 340, func(s story) story {
			return s.send(5, 0, 340, page(0.1)).send(5, 100, 340, chat(10)).send(20, 130, 135, failure)
		}},
		{"slow pages that turn slower", 240, func(s story) story {
			return s.send(5, 0, 240, page(3)).changed(sitesim.Change{At: 20, Cost: 1.5})
		}},
		{"a quiet hour, then a slower upstream", hour + 240, func(s story) story {
			return s.send(5, 0, 15, chat(10)).send(0.01, 15, hour, chat(10)).send(5, hour, hour+240, chat(10)).changed(sitesim.Change{At: hour / 2, Cost: 1.5})
		}},
		{"an hour of calls, then only polls that end in 504", hour + 240, func(s story) story {
			return s.send(3, 0, hour, chat(10)).send(0.5, 0, hour+240, sitesim.Request{Path: "/api/poll", Status: 504, Idle: 30})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var refused [6]int
			for seed := range refused {
				s := roomy(c.length).seeded(uint64(seed))
				for _, r := range sitesim.Simulate(c.write(s).varied(0.3).Site, true, nil).Results {
					if r.Status == 0 {
						refused[seed]++
					}
				}
			}
			if refused != [6]int{} {
				t.Errorf("requests refused, by seed: %v", refused)
			}
		})
	}
}

func TestQuickRequestsWhoseTimesVaryAreNoSignOfABacklog(t *testing.T) {
	file := func(work float64) sitesim.Request { return sitesim.Request{Path: "/a.js", Work: work} }
	for name, write := range map[string]func(story) story{
		"polls and files": func(s story) story {
			return s.send(20, 0, 150, longPoll).send(5, 0, 150, file(0.003)).send(1, 0, 150, file(0.15))
		},
		"polls and cache hits": func(s story) story {
			return s.send(20, 0, 150, longPoll).send(0.4, 0, 150, page(0.005)).send(0.1, 0, 150, page(0.4))
		},
		"slow pages and files": func(s story) story {
			return s.send(30, 0, 150, page(2)).send(20, 0, 150, file(0.003)).send(4, 0, 150, file(0.15))
		},
	} {
		for seed := range uint64(8) {
			if lost := sitesim.Simulate(write(roomy(150).seeded(seed)).Site, true, nil).Lost(0); lost > 0 {
				t.Errorf("%s, seed %d: %d requests were lost", name, seed, lost)
			}
		}
	}
}
