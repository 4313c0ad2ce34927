package adaptive

import (
	"math"

	"spillway/internal/admission/limit"
)

// slowArrivals counts a kind's requests that were expected to be slow.
type slowArrivals struct {
	// usual is those that came while the limit was open, faded up to the demand.openFor of fadedTo.
	usual, fadedTo float64
	// first is the demand.openFor of the first.
	first float64
	// held is those that came during the hold that began at heldAt.
	held   float64
	heldAt limit.Instant
}

// slowArrivalsOf brings a kind's counts up to date.
func (l *Limiter) slowArrivalsOf(k *kind) *slowArrivals {
	a := &k.slowArrivals
	a.usual, a.fadedTo = a.usual*math.Exp((a.fadedTo-l.demand.openFor)/slowRateMemory), l.demand.openFor
	if a.heldAt != l.hold.began {
		a.held, a.heldAt = 0, l.hold.began
	}
	return a
}

func (l *Limiter) noteSlowArrival(k *kind) {
	l.demand.slow.latest++
	a := l.slowArrivalsOf(k)
	if a.usual+a.held == 0 {
		a.first = l.demand.openFor
	}
	if l.state == Open {
		a.usual++
	} else {
		a.held++
	}
}

// kindSurged tells a crawl of slow pages from the long polls that go on beside it as ever.
func (l *Limiter) kindSurged(k *kind, now limit.Instant) bool {
	a := l.slowArrivalsOf(k)
	// In a young pool a surge is soon most of the average. But a kind that was there from the start shows itself within seconds.
	const startup, lately = 5, 30
	if a.first > startup && l.demand.openFor-a.first < lately && a.usual+a.held > chanceCluster {
		return true
	}
	span := slowRateMemory * (1 - math.Exp(-l.demand.openFor/slowRateMemory))
	return l.hold.surged(a.held, a.usual/max(span, 1), now)
}

func (l *Limiter) blamed(k *kind) bool { return l.state == Limiting && k.blamedAt == l.since }

// blameBacklog finds the kinds that made up a third of the origin's backlog when the hold began; later quick requests
// are only stuck behind them. They are work however slow they are, and count against the limit until it opens.
func (l *Limiter) blameBacklog(now limit.Instant) {
	h, usual := &l.hold, l.demand.usual()
	// Where slow requests alone have surged, they are the cause, though most of them were overtaken before the origin was full.
	onlySlowSurged := l.slowSurged(now) && h.offered < creditGain*usual*now.Sub(h.began).Seconds()

	l.slow.highestKnee, l.slow.firstTypical = 0, l.typical.mean
	var suspects []*Flight
	share, whole := map[*kind]int{}, 0
	for _, list := range []*flights{&l.flights, &l.slow.unproven} {
		for f := list.oldest; f != nil; f = f.newer {
			if f.kind.file || f.slow && !l.kindSurged(f.kind, now) || !f.slow && onlySlowSurged {
				continue
			}
			if suspects = append(suspects, f); f.started <= h.began || f.slow || h.cold.slow() {
				share[f.kind], whole = share[f.kind]+1, whole+1
			}
		}
	}
	for _, f := range suspects {
		if 3*share[f.kind] >= max(whole, 2*leastOverdue) {
			l.blame(f, now)
		}
	}
}

// reviewBlame looks for slow requests that have taken the origin over since. Pages still overtake
// them, at the last free worker, so the origin only seems to have lost most of its workers or of its speed.
func (l *Limiter) reviewBlame(now limit.Instant) {
	s := &l.search
	if s.settled {
		l.slow.highestKnee = max(l.slow.highestKnee, s.knee)
	}
	const loss = 3
	shrunk := s.knee < max(l.demand.usual(), l.slow.highestKnee/loss)
	slowed := l.slow.firstTypical > 0 && l.typical.mean > loss*l.slow.firstTypical
	if !s.started || !l.demand.waiting() || !shrunk && !slowed {
		return
	}
	for next := l.slow.unproven.oldest; next != nil; {
		f := next
		if next = f.newer; l.kindSurged(f.kind, now) {
			l.blame(f, now)
		}
	}
}

// blame has a request's kind count as work until the limit opens.
func (l *Limiter) blame(f *Flight, now limit.Instant) {
	if f.kind.blamedAt = l.since; f.slow {
		f.kind.slowBlamedAt, f.charged = l.since, true
		l.countAsWork(f, now)
	}
}

// countAsWork moves a request from the slow lane into the slots.
func (l *Limiter) countAsWork(f *Flight, now limit.Instant) {
	l.slow.unproven.move(f, &l.flights, now)
	l.flights.markHeavy(f)
	f.slow, f.onTrial = false, false
}
