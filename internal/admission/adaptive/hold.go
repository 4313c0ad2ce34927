package adaptive

import (
	"math"
	"time"

	"spillway/internal/admission/limit"
)

const (
	// A hold lets through creditGain times the usual demand, for holdGrace if the origin is answering and for
	// longestGrace if not. So a pause for garbage collection, a deploy or a slow database delays nobody further.
	creditGain   = 1.5
	holdGrace    = 3 * time.Second
	longestGrace = 6 * time.Second
	// mostSlowdown times the usual number may be in flight while demand is as usual. It is how much slower a database may turn.
	mostSlowdown = 8
	// countGain is the same for numbers of requests, which vary more.
	countGain = 2

	// lessonsIntoHold is how long a new pool goes on learning its usual times after a hold has begun.
	// An origin that is simply slow shows that by then, and later answers have been in a backlog.
	lessonsIntoHold = 1500 * time.Millisecond
)

// hold keeps the requests in flight at about their number when too many became overdue. If the origin is saturated,
// that only moves the queue to the gateway. If the trouble passes, their number falls by itself and nobody waits.
type hold struct {
	began limit.Instant
	level int
	// overdue is how many were when it began.
	overdue int
	// credit is the work that may still start above the level, and requestCredit the number of
	// requests, in case a cheap kind has turned dear. graceOver says that no more is given.
	credit, requestCredit float64
	graceOver             bool
	// slowCredit is how many slow requests may still start. So few can fill an origin that they must not pass as usual
	// traffic. It is given for as long as the origin answers, since at a slow one no long poll is ever overtaken on time.
	slowCredit float64
	// offered is the work that has arrived since it began, and done that which has been answered. slowOffered counts slow requests.
	offered, done, slowOffered float64

	cold coldStart
	// delayed is the least slow of the kinds that have had an answer come very late, if any.
	delayed *kind

	// The answers to requests that began since the level was last raised: their number, their time and their usual time.
	raised      limit.Instant
	answers     int
	took, usual float64
}

// throughput is the work done a second. For a saturated origin that is about its knee.
func (h *hold) throughput(now limit.Instant) float64 {
	return h.done / max(now.Sub(h.began), ReviewGap).Seconds()
}

// likelyKnee is where the search begins. It errs low, since a search climbs much faster than it descends.
// A cold start has only times that were taken in the backlog, which overstate its throughput.
func (l *Limiter) likelyKnee(now limit.Instant) float64 {
	const mostWithoutCalm, leastKnee = 8, 0.7
	if l.hold.cold.batch > 0 {
		return min(l.hold.throughput(now), mostWithoutCalm)
	}
	if l.hold.throughput(now) < leastKnee && l.answers.took.mean > slowFirst {
		// No origin is that small, so the usual times no longer hold. It may only have become slower.
		return mostWithoutCalm
	}
	return max(l.hold.throughput(now), min(creditGain*l.demand.usual(), mostWithoutCalm))
}

func (h *hold) judge(f *Flight, took float64) {
	const veryLate = 3
	if took > veryLate*(f.kind.usual+jitter) && (h.delayed == nil || f.kind.slowShare.mean < h.delayed.slowShare.mean) {
		h.delayed = f.kind
	}
	if f.kind.mature() && f.started >= h.raised {
		h.answers, h.took, h.usual = h.answers+1, h.took+took, h.usual+f.kind.usual+jitter
	}
}

// noteWork counts an answer as done. A kind's usual time may hold queueing, so its quickest bounds it.
func (l *Limiter) noteWork(f *Flight, took float64) {
	if f.kind.learned > 0 {
		took = f.kind.usual
	}
	l.hold.done += min(took, 3*f.kind.quickest)
}

func (l *Limiter) beginHold(overdue int, now limit.Instant) {
	l.state, l.since = Holding, now
	// The requests that are overdue now have been at the origin for a while.
	l.search.backlog = backlog{began: max(l.flights.oldest.started, now.Add(-seconds(unknownDue)))}
	d := &l.demand
	l.hold = hold{
		began: now, overdue: overdue, level: l.inFlightWithHeadroom(),
		credit: d.usual(), requestCredit: countGain*d.requests.rate.mean + 32, slowCredit: countGain*d.slow.rate.mean + 4,
	}
	if l.startsCold(now) {
		l.beginColdStart()
	}
}

// inFlightWithHeadroom leaves room for the chance ups and downs of usual traffic.
func (l *Limiter) inFlightWithHeadroom() int {
	return l.flights.count + int(2*math.Sqrt(l.demand.usual())) + 2
}

// addCredit gives or takes credit. While there is some left, the level keeps ahead of the requests in flight.
func (l *Limiter) addCredit(work, requests float64) {
	h := &l.hold
	if h.credit, h.requestCredit = h.credit+work, h.requestCredit+requests; h.credit > 0 && h.requestCredit > 0 {
		h.level = max(h.level, l.inFlightWithHeadroom())
	}
}

func (l *Limiter) reviewHold(overdue, waiting int, elapsed time.Duration, now limit.Instant) {
	h, d := &l.hold, &l.demand
	if !h.graceOver && now.Sub(h.began) < longestGrace {
		l.addCredit(creditGain*d.usual()*elapsed.Seconds(), countGain*d.requests.rate.mean*elapsed.Seconds())
	}
	if now.Sub(h.began) < longestGrace || !l.Silent(now) {
		h.slowCredit += countGain * d.slow.rate.mean * elapsed.Seconds()
	}
	if h.graceOver && l.demandIsUsual(now) {
		h.level = max(h.level, min(l.inFlightWithHeadroom(), int(mostSlowdown*(d.usual()+1))))
	}
	graceEnd := max(h.began, l.answers.resumed).Add(holdGrace)
	switch {
	case !d.waiting() && h.raised != 0 && l.awaitsRound(now):
		// A backlog at the raised level would be learned as the usual time.
	case overdue < leastOverdue/2 && (!d.waiting() || l.onlySlowWait()):
		l.state, l.since = Open, now
	case overdue < leastOverdue && 2*(l.flights.count+l.slow.unproven.count) < h.cold.batch:
		// Most of a cold start's batch has proved to be no backlog, so whatever waits need not.
		l.state, l.since = Open, now
	case now.Sub(h.began) > holdGrace && l.mayBePolls():
		// A backlog of quick requests would have been answered by now.
		l.presumePolls(now)
	case d.waiting() && l.mayBePolls():
		// It is too early to say.
	case d.waiting() && h.hasRoom():
		// The origin has room at this level after all.
		h.level, h.raised, h.answers, h.took, h.usual = h.cold.growth()*h.level, now, 0, 0, 0
		h.cold.round, d.waitingSince = round{}, now
	case l.answers.last <= h.began || l.Silent(now) || l.awaitsFirstAnswer():
		// Nothing can be learned of an origin that does not answer.
	case l.awaitsRound(now), d.waiting() && l.catchingUp(now):
		// It is too early to say.
	case d.waiting() && l.overloadLasts(waiting, now), h.graceOver && l.backlogStands(now):
		l.beginLimiting(now)
	case h.graceOver && now.Sub(max(d.lastWaiting, graceEnd)).Seconds() > max(holdGrace.Seconds(), standingPages*l.typical.mean):
		// The origin keeps up, only more slowly than it did. That is now the usual.
		l.state, l.since = Open, now
		l.acceptSlower(max(h.took/max(h.usual, jitter), 1))
	case now >= graceEnd:
		h.graceOver, h.credit = true, 0
	}
}

func (l *Limiter) beginLimiting(now limit.Instant) {
	l.state, l.since, l.trial = Limiting, now, trial{}
	l.blameBacklog(now)
	l.flights.markAllHeavy()
	l.newBaseline()
	l.search.backlog.peak, l.search.backlog.slow = l.flights.count, l.slow.unproven.count
	l.search.begin(l.likelyKnee(now), now)
}

// acceptSlower stretches all that is usual by a factor. Kinds that have not slowed soon learn better.
func (l *Limiter) acceptSlower(factor float64) {
	l.typical.mean *= factor
	l.demand.work.rate.mean *= factor
	for _, kinds := range [][]kind{l.kinds.families[:], l.kinds.slots[:]} {
		for i := range kinds {
			if k := &kinds[i]; !k.file {
				k.usual, k.deviation, k.quickest, k.weight = k.usual*factor, k.deviation*factor, k.quickest*factor, min(k.weight, sightingsToOwn)
			}
		}
	}
}
