package adaptive

import (
	"math/rand/v2"
	"testing"
	"time"

	"spillway/internal/admission/limit"
)

func TestLikeRequestsShareAShape(t *testing.T) {
	page := func(path string) Shape { return ShapeOf("GET", path, true) }
	file := func(path string) Shape { return ShapeOf("GET", path, false) }
	if page("/items/12") != page("/items/977/") || file("/static/a.css") != file("/static/v2/b.css") {
		t.Error("like requests differ")
	}
	if page("/api/poll") == page("/api/cart") || page("/a") == ShapeOf("POST", "/a", true) || file("/static/a.css") == file("/static/a.zip") {
		t.Error("unlike requests are alike")
	}
}

// Whatever the origin and the clients do, the limit stays within its bounds and no slot is lost.
func TestCountsBalanceUnderRandomTraffic(t *testing.T) {
	const ceiling = 50
	paths, states := []string{"/", "/poll", "/items/1", "/a.js"}, map[State]bool{}
	for seed := range uint64(20) {
		random, l, now := rand.New(rand.NewPCG(seed, 0)), New(ceiling), limit.Instant(time.Hour)
		var sent []*Flight
		for step := range 5000 {
			now = now.Add(time.Duration(random.IntN(20)) * time.Millisecond)
			l.Review(step/500%2*random.IntN(100), 0, now)
			states[l.State()] = true
			if slots := l.Limit(); slots < 1 || slots > ceiling || l.Why() == "" {
				t.Fatalf("seed %d: the limit is %d: %s", seed, slots, l.Why())
			}
			if ending := random.IntN(100) < 30+step/300%2*30; ending && len(sent) > 0 {
				i := random.IntN(len(sent))
				sent[i].End(Outcome(random.IntN(3)), now)
				sent = append(sent[:i], sent[i+1:]...)
				continue
			}
			f, path := new(Flight), paths[random.IntN(len(paths))]
			size := l.Arrive(f, ShapeOf("GET", path, path != "/a.js"), random.Uint64N(8), random.IntN(2) == 0, now)
			if l.HasRoom(size) {
				l.Start(f, now)
				if sent = append(sent, f); random.IntN(20) == 0 {
					f.Download.Begin(now)
				}
			}
		}
		for _, f := range sent {
			f.End(Untimed, now)
		}
		if l.InFlight() != 0 || l.flights.beside != 0 || l.flights.heavy != 0 || l.slow.unproven.count != 0 || l.slow.proven != 0 {
			t.Errorf("seed %d: %d, %d, %d, %d and %d still count", seed, l.InFlight(), l.flights.beside, l.flights.heavy, l.slow.unproven.count, l.slow.proven)
		}
	}
	if len(states) != 3 {
		t.Errorf("the traffic reached only the states %v", states)
	}
}
