package adaptive

import "spillway/internal/admission/limit"

// heavyShare divides the slots between heavy requests and the rest. Each side is sure of half.
//
// The fair queue alone cannot do that. Whenever a slot was free for a moment it would go
// to a heavy request for long, until those had every worker.
type heavyShare struct {
	// served is how long the rest have lately taken, with their wait at the gateway, as a multiple of their usual time.
	served average
	// harmless is how many heavy requests they were last served on time beside, or 0 while they are late.
	harmless int
	// last is when one of the rest was last answered.
	last limit.Instant
}

// noteAnswer is for a request that held a slot, and is not heavy.
func (h *heavyShare) noteAnswer(f *Flight, took float64, now limit.Instant) {
	const outlier = 4
	stretch := (f.started.Sub(f.arrived).Seconds() + took + jitter) / (f.kind.usual + jitter)
	h.served.add(min(stretch, outlier), 1.0/8)
	if h.harmless, h.last = f.metHeavy, now; h.served.mean >= onTime {
		h.harmless = 0
	}
}

// isHeavy reports whether requests of a kind may hold their slots for long. In a cold start, any may but the witnesses.
func (l *Limiter) isHeavy(k *kind) bool {
	if l.state == Holding {
		return l.hold.cold.batch > 0 && !l.isWitness(k)
	}
	return l.state == Limiting && (k.mostlySlow() || k.lessons(l.baseline) > 0 && k.usual > l.slowAge())
}

// hasReserve lets other requests have half the limit, however many slots heavy ones hold.
// So they are served, and their answers show whether the heavy ones are the origin's work at all.
func (l *Limiter) hasReserve() bool {
	reserve := max(1, l.Limit()/2)
	if l.state == Limiting && l.slow.blamedAt == l.since && l.draining() {
		// A backlog of slow requests lasts too long for the usual traffic to wait for it.
		reserve = max(reserve, int(countGain*l.demand.usual()))
	}
	return l.shedding.limit == 0 && l.flights.count-l.flights.heavy < reserve
}

// sparesHeavy lets heavy requests past half the knee only a few at a time, and never into what the usual traffic needs.
func (l *Limiter) sparesHeavy() bool {
	if l.state != Limiting || l.reviewed.Sub(l.share.last) > slowMemory {
		return true
	}
	// Pages behind heavy requests are later than the curve says, so the knee is found a little low.
	const heavyGain = 1.3
	harmless, left := l.share.harmless, heavyGain*l.search.knee-l.demand.usual()
	return l.flights.heavy < max(1, int(l.search.knee/2), min(harmless+max(1, harmless/8), int(left+0.5)))
}
