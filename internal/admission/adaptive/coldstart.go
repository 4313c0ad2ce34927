package adaptive

import (
	"math"

	"spillway/internal/admission/limit"
)

const (
	// The first answers are slow if they take slowFirst on average.
	slowFirst = 0.5
	// In a backlog, a later request takes longer. This many standard errors of such a trend prove one.
	backlogTrend = 3
	// A later round, and its answers, may take mostSlowing times as long as in the first. At a saturated origin they take twice.
	mostSlowing = 1.5
	// leastInRound answers make a round.
	leastInRound = 4
	// The first round is given up after so many times the first answers' time.
	longestFirstRound = 8
)

// coldStart tells an origin whose requests simply take long from a saturated one, where their
// usual time is not known yet. It raises the hold's level for as long as they take no longer for it.
type coldStart struct {
	// batch is how many were in flight when the hold began, or 0 if the start is not a cold one.
	batch int
	// took and trend are of the batch's answers. trend sets their time against their place in it.
	took  moments
	trend correlation
	// delayedWitness says that the last witness was late.
	delayedWitness bool
	// firstRound is how long the first round lasted.
	firstRound float64
	round      round
	// fetchesAnswered counts those of the batch, but for quick ones, which say nothing of the rest.
	fetchesAnswered int
}

// round lasts until half the requests that began it are answered, and at least as long as the first did.
type round struct {
	answers int
	// slowing is the logarithm of each answer's time over that of its kind in an earlier round.
	slowing moments
	over    bool
}

// startsCold reports whether a hold has nothing to go by: the pool has seen no calm traffic, or none like what is overdue.
func (l *Limiter) startsCold(now limit.Instant) bool {
	if l.demand.usual() == 0 {
		return true
	}
	ofFamilies := 0
	for f := l.flights.oldest; f != nil; f = f.newer {
		if !f.kind.known() || now.Sub(f.started).Seconds() <= f.kind.usual+jitter {
			continue
		}
		// The first few of a new shape are judged by their family, which they need not be like.
		if ofFamilies++; !f.kind.shared() || ofFamilies >= sightingsToOwn {
			return false
		}
	}
	return true
}

// beginColdStart takes the requests in flight as the batch.
func (l *Limiter) beginColdStart() {
	l.hold.cold.batch = l.flights.count
	l.flights.markAllHeavy()
	for f, place := l.flights.oldest, 1; f != nil; f, place = f.newer, place+1 {
		f.placeInBatch = place
		k := f.kind
		if l.isWitness(k) {
			continue
		}
		// One hold that follows another goes by the first one's times, or a growing backlog would be new to each.
		if k.batchTook.count < 2*leastInRound || l.hold.began.Sub(k.heldAt) > calmAfter {
			k.timedAt, k.batchTook = l.hold.began, moments{}
		}
		k.heldAt = l.hold.began
	}
}

// inBatch reports whether a cold start is finding how many requests of this kind the origin has room for.
func (l *Limiter) inBatch(k *kind) bool { return l.state == Holding && k.heldAt == l.hold.began }

// timedInBatch reports whether, besides, there is a time to set its later answers against.
func (l *Limiter) timedInBatch(k *kind) bool { return l.inBatch(k) && k.batchTook.count > 0 }

// slow reports whether the first answers took long, and may have done so with no backlog.
func (c *coldStart) slow() bool {
	return c.took.count > 0 && c.took.mean() > slowFirst && !c.backlogged()
}

func (c *coldStart) backlogged() bool { return c.delayedWitness || c.trend.score() >= backlogTrend }

// growth is what the level is multiplied by after a round that showed room.
func (c *coldStart) growth() int {
	const clearlyNoSlower = 1.25
	if s := &c.round.slowing; s.count >= 2*leastInRound && s.mean()+2*math.Sqrt(s.uncertainty()) < math.Log(clearlyNoSlower) {
		return 4
	}
	return 2
}

// noteColdStart takes in an answer during a hold. Only the kinds of the first batch count, so that rounds are alike.
func (l *Limiter) noteColdStart(f *Flight, took float64, now limit.Instant) {
	h, c := &l.hold, &l.hold.cold
	if f.Fetch && f.placeInBatch > 0 && took > unknownDue {
		c.fetchesAnswered++
	}
	if c.batch == 0 || f.started < h.raised || c.round.over {
		return
	}
	if f.placeInBatch > 0 && (!f.kind.file || took > unknownDue) {
		if f.kind.timedAt == h.began {
			f.kind.batchTook.add(math.Log(took))
		}
		c.took.add(took)
		c.trend.add(math.Log(float64(f.placeInBatch)), math.Log(took))
	}
	if l.timedInBatch(f.kind) {
		c.round.answers++
		if h.raised != 0 || f.kind.timedAt != h.began {
			c.round.slowing.add(math.Log(took) - f.kind.batchTook.mean())
		}
		f.kind.slowFromCold = f.kind.slowFromCold || c.slow()
	}
	if h.raised != 0 {
		// Quick kinds alone would end a round before the slow ones had shown anything.
		longEnough := now.Sub(h.raised).Seconds() >= c.firstRound-unknownDue
		// The first round's times are of its quicker half. So must these be, as nearly as chance allows.
		half := h.level/2 - int(math.Sqrt(float64(h.level)))
		c.round.over = longEnough && c.round.answers >= max(half, leastInRound)
	} else if c.round.answers >= max(h.level/2, leastInRound) {
		// The batch began before the hold did, by at least the time that it takes to be overdue.
		c.round.over, c.firstRound = true, max(now.Sub(h.began).Seconds()+unknownDue, c.took.sum/max(c.took.count, 1))
	}
}

// awaitsFirstAnswer reports whether all of the first batch is still at the origin. A health check's answer says nothing of it.
func (l *Limiter) awaitsFirstAnswer() bool {
	c, oldest := &l.hold.cold, l.flights.oldest
	return c.batch > 0 && c.took.count == 0 && oldest != nil && oldest.started <= l.hold.began
}

// awaitsRound reports whether a round that could show room is still going on.
func (l *Limiter) awaitsRound(now limit.Instant) bool {
	h, c := &l.hold, &l.hold.cold
	switch {
	case c.took.count == 0 || c.backlogged() || c.round.over:
		return false
	case h.raised == 0:
		// The first answers are the quickest, and the rest of the batch was overdue.
		return now.Sub(h.began).Seconds() < longestFirstRound*max(c.took.mean(), unknownDue)
	}
	return now.Sub(h.raised).Seconds() < mostSlowing*c.firstRound
}

// showedRoom reports whether the last round gave no sign of a backlog.
func (c *coldStart) showedRoom() bool {
	return !c.backlogged() && c.round.over && c.round.slowing.sum <= c.round.slowing.count*math.Log(mostSlowing)
}
