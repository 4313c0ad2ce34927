package adaptive

import (
	"time"

	"spillway/internal/admission/limit"
)

const (
	// slowMemory is how long a client stays slow after its slow request, and how long after the last quick request any is slow.
	slowMemory = 5 * time.Second
	// slowShareGain makes a kind's share of slow requests an average over some 16.
	slowShareGain = 1.0 / 16
	leastSlowAge  = 1.0
)

// slowLane keeps long polls, streams and exports out of the limit's slots, which the fair queue could never take back.
//
// From outside, one that waits for an event looks the same as one that holds a worker. So they are
// sent a few at a time, and more follow only once a later quick request has been answered on time.
type slowLane struct {
	// unproven are those that no such answer has overtaken yet. proven counts the rest.
	unproven flights
	proven   int
	// blamedAt is when the limit began to act that last blamed any of them.
	blamedAt limit.Instant
	// presumedAt is when a cold start last took some kind for long polls, or 0.
	presumedAt limit.Instant
	// clients is indexed by hash. Two that collide take turns.
	clients   [256]slowClient
	lastQuick limit.Instant
}

// slowClient is a client that has had a request turn out slow.
type slowClient struct {
	hash uint64
	seen limit.Instant
	// onlySlow says that none of its requests since has been quick, so that each new one keeps it slow.
	onlySlow bool
}

func (s *slowLane) prove(f *Flight) {
	s.proven, f.kind.proven, f.proven = s.proven+1, f.kind.proven+1, true
}

func (s *slowLane) client(f *Flight) *slowClient { return &s.clients[f.client%uint64(len(s.clients))] }

// slowAge is the time at the origin past which a request is slow.
func (l *Limiter) slowAge() float64 { return max(leastSlowAge, 8*l.typical.mean) }

// slowAgeOf does not set one that is on trial, or was presumed a long poll, against the typical time, which may be its own kind's.
func (l *Limiter) slowAgeOf(f *Flight) float64 {
	if f.onTrial || f.kind.presumption == presumed {
		return leastSlowAge
	}
	return l.slowAge()
}

// hasRoomForSlow reports whether a slow request may start.
func (l *Limiter) hasRoomForSlow() bool {
	if l.state == Open || l.trustsPolls() || l.state == Holding && l.hold.slowCredit > 0 {
		return true
	}
	slots := l.Limit()
	if usual := l.demand.usual(); l.state == Holding && usual > 0 {
		// A hold's level grows with the backlog.
		slots = int(usual)
	}
	return l.slow.unproven.count < max(2, slots/2, l.slow.proven/4)
}

func (l *Limiter) slowKind(k *kind) bool { return k.mostlySlow() && !l.blamed(k) }

// othersAreQuick is false where all requests are slow, and so none is.
func (l *Limiter) othersAreQuick(now limit.Instant) bool {
	return now.Sub(l.slow.lastQuick) < slowMemory
}

// mayGoSlow reports whether a request that is expected to be slow may go by the slow lane.
func (l *Limiter) mayGoSlow(f *Flight, now limit.Instant) bool {
	switch {
	case l.trustsPolls():
		return f.Fetch && f.kind.presumption == presumed
	case l.inBatch(f.kind):
		// The lane would keep them to a few, however much room the cold start found.
		return false
	}
	return l.othersAreQuick(now) || l.awaitsTrial(f)
}

// onlySlowAreLeft reports whether what overloaded the origin has gone, and long polls have taken over the slots.
// They would keep each other waiting, and so the limit from ever opening.
func (l *Limiter) onlySlowAreLeft(now limit.Instant) bool {
	newest := l.flights.newest
	return l.search.started && now.Sub(max(l.slow.lastQuick, l.since)) >= calmAfter && newest != nil && l.slowKind(newest.kind)
}

// expectSlow goes by the request's kind, and by its client, whose exports may share a path with pages.
func (l *Limiter) expectSlow(f *Flight, now limit.Instant) bool {
	client, substantial := l.slow.client(f), l.substantial(f.kind)
	byClient := substantial && client.hash == f.client && now.Sub(client.seen) < slowMemory
	if byClient && client.onlySlow {
		client.seen = now
	}
	f.byClient = byClient && !f.kind.mostlySlow()
	if byClient || l.slowKind(f.kind) {
		return l.mayGoSlow(f, now)
	}
	if substantial {
		l.slow.lastQuick = now
	}
	return false
}

func (l *Limiter) reconsiderSlow(f *Flight, now limit.Instant) {
	expected := f.slow || f.charged || l.slowKind(f.kind) && l.mayGoSlow(f, now)
	f.charged = expected && l.state == Limiting && f.kind.slowBlamedAt == l.since
	f.slow = expected && !f.charged
}

func (l *Limiter) proveSlow(now limit.Instant) {
	s := &l.slow
	for f := s.unproven.oldest; f != nil && f.started < l.answers.overtaken; f = s.unproven.oldest {
		s.unproven.remove(f, now)
		s.prove(f)
		if f.onTrial {
			// The origin has answered others on time since, so it has no backlog.
			l.trial = trial{}
		}
	}
}

// knowsQuickerWork is false until the typical time is that of the pool's work.
func (l *Limiter) knowsQuickerWork() bool {
	return l.typical.mean > 0 && !(l.state == Holding && l.hold.cold.slow())
}

// setAside takes a request that has turned out slow off the count, if much later ones have been answered on time.
func (l *Limiter) setAside(f *Flight, age float64, now limit.Instant) bool {
	if !l.knowsQuickerWork() {
		return false
	}
	if f.kind.slowShare.weight == 0 {
		// None of its kind has ever been quick.
		f.kind.slowShare.add(1, slowShareGain)
	}
	// A blamed kind is work, unless this one is far slower than the rest of it, or has outlasted the backlog.
	work := l.blamed(f.kind) && f.started > l.since && (f.charged || f.kind.lessons(l.baseline) == 0 || age < 4*f.kind.due())
	if work || l.answers.overtaken.Sub(f.started).Seconds() <= l.slowAge()/2 {
		return false
	}
	l.flights.remove(f, now)
	l.slow.prove(f)
	if !f.byClient {
		f.kind.slowShare.add(1, slowShareGain)
	}
	*l.slow.client(f) = slowClient{hash: f.client, seen: now, onlySlow: true}
	return true
}

func (l *Limiter) endSlow(f *Flight, took float64) {
	if f.proven {
		// Its record may have passed to another kind meanwhile.
		l.slow.proven, f.kind.proven = l.slow.proven-1, max(f.kind.proven-1, 0)
	}
	// Failures and uploads count too, or their kinds would have no quick record, and one stall would make them slow.
	if took < l.slowAgeOf(f) {
		// Of many polls that start together, the first to end are the quickest, and are no sample of the rest.
		if !f.onTrial || !l.slow.unproven.hasKind(f.kind, f.started) {
			f.kind.slowShare.add(0, slowShareGain)
		}
		if client := l.slow.client(f); f.slow && client.hash == f.client {
			client.onlySlow = false
		}
	} else if f.slow && !f.byClient && (f.proven || f.onTrial) {
		f.kind.slowShare.add(1, slowShareGain)
	}
}
