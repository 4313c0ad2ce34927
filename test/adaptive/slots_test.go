package adaptive_test

import (
	"testing"

	"spillway/internal/admission"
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
	s := newStory(model, 30, 70).seeded(seed).send(60, 0, 70, visitorsPage(0.08)).send(40, 20, 70, sitesim.Request{Path: "/search/", Page: true, Work: 2})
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
		if wait := sitesim.Quantile(waits(run, 45, 70), 0.5); wait > 2 {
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

func TestAStalledOriginIsSentFewMoreRequests(t *testing.T) {
	most := 0
	sitesim.Simulate(crawled(sitesim.Workers, 16, 40, page(0.1)).frozen(20, 20).Site, true, func(at float64, pool admission.ScopeStatus) {
		if at >= 20 {
			most = max(most, pool.Axes[0].Use)
		}
	})
	if most > 40 {
		t.Errorf("16 stalled workers were sent %d requests", most)
	}
}

func visitorsPage(work float64) sitesim.Request {
	visit := page(work)
	visit.Visitor = true
	return visit
}

// Each export is overtaken by pages at the last free worker, so none is ever in a backlog.
func TestOneClientsExportsLeaveVisitorsTheirWorkers(t *testing.T) {
	for _, path := range []string{"/export", "/items/1"} {
		// Processors slow down so gradually under fewer that it passes for their usual time.
		for model, rate := range map[sitesim.Model]float64{sitesim.Workers: 3, sitesim.Processors: 6} {
			s := newStory(model, 16, 200).send(40, 0, 200, visitorsPage(0.1)).send(rate, 20, 200, sitesim.Request{Path: path, Client: 7, Work: 10})
			s.Measured = [][2]float64{{120, 200}}
			run := sitesim.Simulate(s.varied(0.4).Site, true, nil)
			if wait := sitesim.Quantile(waits(run, 120, 200), 0.9); wait > 1 || run.Busy[0] < 0.8 {
				t.Errorf("%v, %s: a tenth of the pages waited over %.1f s, and %.0f%% of the capacity was used", model, path, wait, 100*run.Busy[0])
			}
		}
	}
}

func TestAPathThatTurnsSlowDuringAnOverloadLeavesVisitorsTheirWorkers(t *testing.T) {
	pay := func(work float64) sitesim.Request {
		return sitesim.Request{Path: "/api/pay", Visitor: true, Work: work}
	}
	s := newStory(sitesim.Workers, 32, 120).send(30, 0, 120, visitorsPage(0.1)).send(500, 10, 120, page(0.1))
	s.Measured = [][2]float64{{70, 120}}
	run := sitesim.Simulate(s.send(10, 0, 40, pay(0.1)).send(10, 40, 120, pay(5)).varied(0.4).Site, true, nil)
	if wait := sitesim.Quantile(waits(run, 70, 120), 0.9); wait > 1 {
		t.Errorf("a tenth of the pages waited over %.1f s", wait)
	}
}

func TestACrawlOfSlowPagesIsLimitedWithNoQueue(t *testing.T) {
	s := slowCrawl(sitesim.Processors, 1).varied(0.4)
	s.Profile = "queue: {depth: 0}"
	wantBusyAndQuick(t, sitesim.Simulate(s.Site, true, nil))
}

func TestRequestsDoNotWaitLongForAnOriginThatHangsFromTheStart(t *testing.T) {
	for _, r := range sitesim.Simulate(roomy(60).send(20, 0, 60, page(0.1)).frozen(0, 60).Site, true, nil).Results {
		if waited := r.Ended - r.Asked; r.Status == 0 && (waited > 16 || r.Asked > 20 && waited > 6) {
			t.Fatalf("a request at %.0f s was refused after %.0f s", r.Asked, waited)
		}
	}
}

func TestNewLongPollsAreNotBlamedForOtherTrouble(t *testing.T) {
	site := func(model sitesim.Model, pollsFrom float64) story {
		s := newStory(model, 16, 90).send(30, 0, 90, visitorsPage(0.1)).send(10, pollsFrom, 90, longPoll)
		s.Measured = [][2]float64{{55, 90}}
		return s
	}
	for name, s := range map[string]story{
		"a slow database": site(sitesim.Unlimited, 20).changed(sitesim.Change{At: 30, Cost: 4}),
		"a crawl":         site(sitesim.Workers, 15).send(400, 30, 90, page(0.1)),
		"lost workers":    site(sitesim.Workers, 30).send(400, 20, 90, page(0.1)).changed(sitesim.Change{At: 45, Size: 4}),
	} {
		for _, r := range sitesim.Simulate(s.varied(0.4).Site, true, nil).Results {
			if r.Path == longPoll.Path && r.Asked >= 55 && !r.Served() {
				t.Errorf("%s: a poll at %.0f s was refused", name, r.Asked)
				break
			}
		}
	}
}
