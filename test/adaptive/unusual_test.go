package adaptive_test

import (
	"testing"

	"spillway/internal/admission"
	"spillway/internal/testkit/sitesim"
)

var longPoll = sitesim.Request{Path: "/poll", Visitor: true, Outside: true, Idle: 20}

func TestTheLimitOpensWhenOnlyLongPollsAreLeft(t *testing.T) {
	s := newStory(sitesim.Workers, 8, 120).send(16, 0, 40, page(0.1)).send(320, 10, 40, page(0.1)).send(5, 0, 120, longPoll)
	if lost := sitesim.Simulate(s.Site, true, nil).Lost(60); lost > 0 {
		t.Errorf("%d long polls were refused from 20 s after the last page", lost)
	}
}

func TestAQuietSiteThatStartsUnderLongPollsRecovers(t *testing.T) {
	s := newStory(sitesim.Workers, 8, 200).send(0.3, 0, 200, page(0.1)).send(5, 0, 200, longPoll)
	if lost := sitesim.Simulate(s.Site, true, nil).Lost(60); lost > 0 {
		t.Errorf("%d requests were refused after the first minute", lost)
	}
}

func TestABacklogOfSlowPagesFromAColdStartDrains(t *testing.T) {
	s := newStory(sitesim.Processors, 2, 300).send(5, 0, 300, page(3))
	s.Measured = [][2]float64{{200, 300}}
	wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil))
}

func TestOriginsOfUnusualSizeAndSpeedAreKeptBusyAndQuick(t *testing.T) {
	overloaded := func(workers int, work, onset, from, to float64) story {
		capacity := float64(workers) / work
		s := newStory(sitesim.Workers, workers, to).send(capacity/5, 0, to, page(work)).send(2*capacity, onset, to, page(work))
		s.Measured = [][2]float64{{from, to}}
		return s
	}
	for name, s := range map[string]story{
		"pages of 1 ms": overloaded(2, 0.001, 5, 15, 20),
		"pages of 5 s":  overloaded(16, 5, 100, 200, 400),
		"one worker":    overloaded(1, 0.1, 10, 20, 40),
	} {
		t.Run(name, func(t *testing.T) { wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil)) })
	}
}

// A load tester, like many crawlers, keeps a fixed number of requests open.
func TestAFixedNumberOfClientsIsLimitedToo(t *testing.T) {
	for name, onset := range map[string]float64{"from a cold start": 0, "after calm traffic": 10} {
		t.Run(name, func(t *testing.T) {
			s := newStory(sitesim.Workers, 8, onset+20).send(5, 0, onset, page(0.1))
			for client := range uint32(20) {
				// Each asks for its parts six at a time.
				first := &sitesim.Request{At: onset, Client: 1 + client<<8, Path: "/start.js", Status: 200, Outside: true}
				for range 300 {
					first.Then = append(first.Then, &sitesim.Request{Client: first.Client, Path: "/items/1", Page: true, Status: 200, Work: 0.1})
				}
				s.Requests = append(s.Requests, first)
			}
			s.Measured = [][2]float64{{onset + sitesim.Settling, s.Length}}
			wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil))
		})
	}
}

func TestAnOriginOfQuickFilesIsBroughtToItsKnee(t *testing.T) {
	file, most := sitesim.Request{Path: "/static/a.js", Work: 0.01}, 0
	s := newStory(sitesim.Workers, 4, 20).send(80, 0, 20, file).send(800, 5, 20, file)
	s.Measured = [][2]float64{{15, 20}}
	run := sitesim.Simulate(s.Site, true, func(at float64, pool admission.ScopeStatus) {
		if at >= 15 {
			most = max(most, pool.Axes[0].Use)
		}
	})
	if most > 12 || run.Busy[0] < 0.9 {
		t.Errorf("4 workers had up to %d requests, and were %.0f%% busy", most, 100*run.Busy[0])
	}
}

// Its usual time says that it is quick, so its requests pass for a backlog.
func TestAPathThatTurnsFarSlowerAndBusierLosesNothingAtAnOriginWithRoom(t *testing.T) {
	call := func(work float64) sitesim.Request { return sitesim.Request{Path: "/api/chat", Work: work} }
	for name, write := range map[string]func(story) story{
		"pages": func(s story) story { return s.send(2, 0, 30, page(0.1)).send(10, 30, 150, page(2)) },
		"calls": func(s story) story { return s.send(2, 0, 30, call(0.1)).send(10, 30, 150, call(2)) },
		"calls beside pages": func(s story) story {
			return s.send(2, 0, 30, call(0.1)).send(10, 30, 150, call(2)).send(10, 0, 150, page(0.1))
		},
	} {
		for seed := range uint64(4) {
			if lost := sitesim.Simulate(write(roomy(150).seeded(seed)).varied(0.4).Site, true, nil).Lost(0); lost > 0 {
				t.Errorf("%s, seed %d: %d requests were lost", name, seed, lost)
			}
		}
	}
}

func TestTheLimitClimbsBackWhenAQuickPathTurnsIntoLongPolls(t *testing.T) {
	for seed := range uint64(4) {
		s := roomy(200).seeded(seed).send(1, 0, 30, sitesim.Request{Path: "/poll", Work: 0.1}).send(10, 30, 200, sitesim.Request{Path: "/poll", Work: 4})
		if lost := sitesim.Simulate(s.varied(0.5).Site, true, nil).Lost(90); lost > 0 {
			t.Errorf("seed %d: %d requests were still refused after a minute", seed, lost)
		}
	}
}
