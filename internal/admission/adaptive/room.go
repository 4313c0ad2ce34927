package adaptive

import "time"

// Size is what a request is expected to cost. Requests of different sizes wait apart.
type Size uint8

const (
	// Ordinary is a page, or whatever costs about as much.
	Ordinary Size = iota
	// Light is a file, or a quick fetch.
	Light
	// Slow is a long poll, a stream or an export, which takes no slot.
	Slow
	// Heavy may be as slow, but counts as the origin's work, and so takes a slot.
	Heavy
	// NumSizes is how many sizes there are.
	NumSizes
)

// HasRoom reports whether a request of this size may start.
func (l *Limiter) HasRoom(size Size) bool {
	switch size {
	case Slow:
		return l.hasRoomForSlow()
	case Heavy:
		return l.hasSlot() && l.sparesHeavy()
	}
	return l.hasSlot() || size == Light && l.hasRoomBeside() || l.hasReserve()
}

// hasSlot reports whether the limit has room. However long those in flight take, one more
// goes now and then: its answer may show that they are not the origin's work.
func (l *Limiter) hasSlot() bool {
	if l.flights.count < l.Limit() {
		return true
	}
	newest := l.flights.newest
	if l.state != Limiting {
		return l.reviewed.Sub(newest.started).Seconds() > max(l.slowAge(), newest.kind.due())
	}
	// These alone could keep a slow origin saturated. So none goes while answers come, and the gaps lengthen while none does.
	quiet := max(l.answers.last, l.since)
	gap := max(leastSlowAge, newest.kind.due(), newest.started.Sub(quiet).Seconds())
	return l.reviewed.Sub(max(newest.started, quiet)).Seconds() > gap
}

// Patience is how long requests had better wait than be refused, since the origin may yet prove to have room.
// It is 0 while the limit is open, and once the origin is known to be saturated.
func (l *Limiter) Patience() time.Duration {
	// It takes some rounds of answers to find that slow requests have room, and more to find a knee.
	const least, rounds, searchRounds = 5 * time.Second, 8, 12
	const longestPage = 15 * time.Second
	round := seconds(l.answers.took.mean)
	unmeasured := l.state == Holding && l.awaitsFirstAnswer() || l.state == Limiting && (!l.search.started || l.search.doubted)
	hung := l.answers.asked != 0 && l.reviewed.Sub(l.answers.asked) > longestPage
	switch {
	case l.state == Open:
		return 0
	case unmeasured && !hung:
		// Nothing is known yet that would justify a refusal. The queue has its own bound.
		return time.Minute
	case l.state == Limiting && l.demand.slowWait && !l.demand.waiting():
		// The limit is about to open.
		return 2 * calmAfter
	case l.state == Limiting && l.search.backlog.spent && l.reviewed.Sub(l.since) > max(holdGrace, searchRounds*round):
		return 0
	}
	return max(least, rounds*round)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
