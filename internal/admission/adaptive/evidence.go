package adaptive

import (
	"time"

	"spillway/internal/admission/limit"
)

// What a hold goes by, to tell an overload from trouble that will pass.
const (
	// A hold becomes a limit once requests have waited without a break for a second and for standingPages typical
	// times; or sooner in a surge, when surgeWaiting of them wait and twice as much is asked as is usual or is done.
	standingPages = 8
	surgeWaiting  = 16
	// So many typical pages, or slow requests, can come together by chance.
	chanceCluster = 12
	// A surge lasts for shortestSurge, and leaves more undone than the origin does in longestBurst. Less is a burst, which passes.
	shortestSurge, longestBurst = 0.25, 1.5
)

// hasRoom reports whether answers take no longer at this level than they should.
func (h *hold) hasRoom() bool {
	return h.cold.showedRoom() || !h.cold.slow() && h.answers >= max(8, h.level/8) && h.took < 1.3*h.usual
}

// onlySlowWait reports whether the hold does nothing but keep back slow requests, which have delayed nobody else.
func (l *Limiter) onlySlowWait() bool {
	h := &l.hold
	harmless := l.answers.overtaken > h.began && (h.delayed == nil || l.slowKind(h.delayed))
	return h.cold.batch == 0 && l.flights.count < h.level && harmless
}

// slowSurged reports whether far more slow requests have come during the hold than is usual.
func (l *Limiter) slowSurged(now limit.Instant) bool {
	return l.hold.exceeds(l.hold.slowOffered, countGain*l.demand.slow.rate.mean, now)
}

// exceeds reports whether the arrivals since the hold began are clearly more than a rate would bring.
func (h *hold) exceeds(arrivals, rate float64, now limit.Instant) bool {
	return arrivals > rate*(now.Sub(h.began).Seconds()+1)+chanceCluster
}

// demandIsUsual reports whether the trouble began at the origin, and not with more being asked of it.
func (l *Limiter) demandIsUsual(now limit.Instant) bool {
	// What came in a pool's first seconds may have been an overload already.
	const wellKnown = 0.3
	h, d := &l.hold, &l.demand
	allowed := creditGain*d.usual()*now.Sub(h.began).Seconds() + chanceCluster*l.typical.mean
	return d.work.rate.weight > wellKnown && h.offered < allowed && !l.slowSurged(now)
}

// catchingUp reports whether the origin is working off what came during a stall. At 70% of its capacity that takes over twice as long as the stall.
func (l *Limiter) catchingUp(now limit.Instant) bool {
	resumed := l.answers.resumed
	return l.demandIsUsual(now) && now.Sub(resumed) < 5*resumed.Sub(l.hold.began)/2
}

func (l *Limiter) overloadLasts(waiting int, now limit.Instant) bool {
	h, d := &l.hold, &l.demand
	standing := now.Sub(max(d.waitingSince, l.answers.resumed)).Seconds() >= max(1, standingPages*l.typical.mean)
	lasted := now.Sub(h.began).Seconds()
	rate := max(h.throughput(now), d.usual())
	surge := h.offered > 2*rate*lasted && h.offered-h.done > max(longestBurst*rate, chanceCluster*l.typical.mean) &&
		lasted > shortestSurge && now.Sub(l.answers.resumed) > time.Second
	return standing || surge && waiting > max(h.level/4, surgeWaiting)
}

// backlogStands reports whether the origin does more than is usual, and is late with all of it. A fixed number of
// clients that each wait for their answer never queue at the gateway, and would pass for an origin that has become slower.
func (l *Limiter) backlogStands(now limit.Instant) bool {
	throughput := l.hold.throughput(now)
	late := l.answers.stretch.mean > 2 && l.answers.overtaken <= l.hold.began
	return late && throughput > creditGain*l.demand.usual() && float64(l.flights.count) > 2*throughput+surgeLate
}
