package adaptive

import (
	"math"

	"spillway/internal/admission/limit"
)

// capacity is what the origin has been seen to do since the limit began to act.
type capacity struct {
	// typical is the time that it began with, and knee the highest that has been settled on.
	typical, knee float64
}

// slowArrivals counts a kind's requests that were expected to be slow.
type slowArrivals struct {
	// usual is those that came while the limit was open, faded up to the demand.openFor of fadedTo.
	usual, fadedTo float64
	// held is those that came during the hold that began at heldAt.
	held   float64
	heldAt limit.Instant
}

// slowArrivalsOf brings a kind's counts up to date.
func (l *Limiter) slowArrivalsOf(k *kind) *slowArrivals {
	a := &k.slowArrivals
	a.usual, a.fadedTo = a.usual*math.Exp((a.fadedTo-l.demand.openFor)/rateMemory), l.demand.openFor
	if a.heldAt != l.hold.began {
		a.held, a.heldAt = 0, l.hold.began
	}
	return a
}

func (l *Limiter) noteSlowArrival(k *kind) {
	l.demand.slow.latest++
	if a := l.slowArrivalsOf(k); l.state == Open {
		a.usual++
	} else {
		a.held++
	}
}

// kindSurged tells a crawl of slow pages from the long polls that go on beside it as ever.
func (l *Limiter) kindSurged(k *kind, gain float64, now limit.Instant) bool {
	a := l.slowArrivalsOf(k)
	span := rateMemory * (1 - math.Exp(-l.demand.openFor/rateMemory))
	return l.hold.exceeds(a.held, gain*a.usual/max(span, 1), now)
}

func (l *Limiter) blamed(k *kind) bool { return l.state == Limiting && k.blamedAt == l.since }

// blameBacklog finds the kinds that made up a third of the origin's backlog when the hold began; later quick requests
// are only stuck behind them. They are work however slow they are, and count against the limit until it opens.
func (l *Limiter) blameBacklog(now limit.Instant) {
	h, usual := &l.hold, l.demand.usual()
	// Where slow requests alone have surged, they are the cause, though most of them were overtaken before the origin was full.
	onlySlowSurged := l.slowSurged(now) && h.offered < creditGain*usual*now.Sub(h.began).Seconds()

	l.capacity = capacity{typical: l.typical.mean}
	var suspects []*Flight
	share, whole := map[*kind]int{}, 0
	for _, list := range []*flights{&l.flights, &l.slow.unproven} {
		for f := list.oldest; f != nil; f = f.newer {
			if f.kind.file || f.slow && !l.kindSurged(f.kind, countGain, now) || !f.slow && onlySlowSurged {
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

// reviewBlame looks for slow requests that have taken the origin over since. Pages still overtake them, at the
// last free worker, so the origin only seems to have lost most of its workers or of its speed. But unlike long
// polls they keep their own lane full, and there are never many more of them than the origin has had room for.
func (l *Limiter) reviewBlame(now limit.Instant) {
	// They take so long to fill an origin that much of their surge has become usual by then.
	const surgeGain = 1.4
	s, c, d := &l.search, &l.capacity, &l.demand
	if s.settled {
		c.knee = max(c.knee, s.knee)
	}
	shrunk := d.waiting() && s.knee < max(d.usual(), c.knee/3)
	slowed := c.typical > 0 && l.typical.mean > 2*c.typical
	if !s.started || !d.slowWait || !shrunk && !slowed {
		return
	}
	for next := l.slow.unproven.oldest; next != nil; {
		f := next
		next = f.newer
		tooMany := shrunk && c.knee > d.usual() && float64(f.kind.proven) > 2*c.knee
		if !tooMany && l.kindSurged(f.kind, surgeGain, now) {
			l.blame(f, now)
		}
	}
}

// blame has a request's kind count as work until the limit opens.
func (l *Limiter) blame(f *Flight, now limit.Instant) {
	if f.kind.blamedAt = l.since; f.slow {
		f.kind.slowBlamedAt, l.slow.blamedAt, f.charged = l.since, l.since, true
		l.countAsWork(f, now)
	}
}

// countAsWork moves a request from the slow lane into the slots.
func (l *Limiter) countAsWork(f *Flight, now limit.Instant) {
	l.slow.unproven.move(f, &l.flights, now)
	l.flights.markHeavy(f)
	f.slow, f.onTrial = false, false
}
