// Package adaptive finds how many requests an origin can usefully work on at once,
// and limits them only while it is saturated. docs/adaptive-limit.md describes the method.
//
// Nothing here reads a clock or takes a lock: callers pass the time in and serialise their calls.
// A float64 that stands for a time is in seconds.
package adaptive

import (
	"time"

	"spillway/internal/admission/limit"
)

// State is how far the limit has stepped in.
type State uint8

const (
	// Open sets no limit: the origin answers in its usual time.
	Open State = iota
	// Holding keeps the origin's backlog from growing, while it is not yet known whether the trouble will pass.
	Holding
	// Limiting keeps the origin near its knee: the concurrency past which requests only wait for each other.
	Limiting
)

func (s State) String() string { return [...]string{"open", "holding", "limiting"}[s] }

// unlimited stands for a ceiling of 0. It is the largest max_conn.
const unlimited = 1_000_000

// Limiter is the adaptive limit of one pool. A request goes through it as:
//
//	Arrive, Reconsider (while it waits), Start (once there is room), Flight.End
//
// Review is called before each question about room, and every few ReviewGap while anything waits.
type Limiter struct {
	ceiling int
	state   State
	// since is when the state began, and reviewed the time of the last review.
	since, reviewed limit.Instant

	kinds   kindTable
	flights flights
	// baseline numbers the measurements of the usual times. Each new one discards the last.
	baseline int32
	// typical is the usual time of the requests that make up the origin's work.
	typical average

	answers  answers
	demand   demand
	probes   probes
	hold     hold
	search   search
	slow     slowLane
	capacity capacity
	share    heavyShare
	trial    trial
	shedding shedding

	// carry moves evenly over 0 to 1, and makes a fractional limit true on average.
	carry float64
}

// New returns an open limit that never exceeds ceiling. A ceiling of 0 is none.
func New(ceiling int) *Limiter {
	l := &Limiter{ceiling: ceiling}
	l.kinds.families[filesFamily] = kind{file: true, light: true}
	return l
}

// SetCeiling changes the ceiling, and keeps what has been learned.
func (l *Limiter) SetCeiling(ceiling int) { l.ceiling = ceiling }

// State returns how far the limit has stepped in.
func (l *Limiter) State() State { return l.state }

// InFlight returns how many requests count against the limit.
func (l *Limiter) InFlight() int { return l.flights.count }

// Limit returns how many requests may be in flight just now.
func (l *Limiter) Limit() int {
	slots := unlimited
	switch l.state {
	case Holding:
		slots = l.hold.level
	case Limiting:
		slots = int(l.search.limit() + l.carry)
	}
	if l.shedding.limit > 0 {
		slots = min(slots, l.shedding.limit)
	}
	if l.ceiling > 0 {
		slots = min(slots, l.ceiling)
	}
	return slots
}

// Arrive tells what kind of request f is, and returns the size for which it needs room.
// favoured says that the queue puts it ahead of others, as it does a known visitor's.
func (l *Limiter) Arrive(f *Flight, shape Shape, client uint64, favoured bool, now limit.Instant) Size {
	f.limiter, f.kind, f.client, f.favoured, f.arrived = l, l.kinds.find(shape), client, favoured, now
	l.probes.noteArrival(f.kind, now)
	if f.slow = l.expectSlow(f, now); f.slow {
		l.noteSlowArrival(f.kind)
	} else {
		l.demand.work.latest += l.cost(f)
		l.demand.requests.latest++
	}
	return l.Reconsider(f, now)
}

// Reconsider applies what has been learned while a request waited, and returns the size for which it now needs room.
func (l *Limiter) Reconsider(f *Flight, now limit.Instant) Size {
	if f.limiter != l {
		return Ordinary
	}
	l.reconsiderSlow(f, now)
	switch f.light, f.heavy = l.isLight(f.kind), false; {
	case f.slow:
		return Slow
	case f.light:
		return Light
	}
	if f.heavy = f.charged || l.isHeavy(f.kind); f.heavy {
		return Heavy
	}
	return Ordinary
}

// Start counts a request that is being sent. One that arrived before the limit was turned on is left out.
func (l *Limiter) Start(f *Flight, now limit.Instant) {
	if f.limiter != l {
		return
	}
	if f.slow {
		l.slow.unproven.add(f, now)
		l.hold.slowCredit--
		l.beginTrial(f, now)
		return
	}
	if l.answers.asked == 0 && l.substantial(f.kind) {
		l.answers.asked = now
	}
	if f.kind.shared() && l.probes.include(f.kind) {
		// A family that has stood for health checks says nothing of the next shape.
		f.kind.forget(l.baseline)
	}
	f.places = l.placesFor(f)
	l.flights.add(f, now)
	f.baseline = l.baseline
	switch l.state {
	case Open:
		f.lesson = f.kind.wantsLesson(l.baseline, now)
	case Holding:
		l.addCredit(-l.cost(f), -1)
		f.lesson = l.hold.cold.slow() && l.timedInBatch(f.kind) && f.kind.wantsLesson(l.baseline, now)
	case Limiting:
		// A kind that has never been timed cannot wait for a dip.
		untimed := f.kind.lessons(l.baseline) == 0 && !l.draining()
		f.lesson = untimed || l.search.underKnee() && float64(f.met) < l.search.limit()+1
	}
	l.callWitness(f)
}

// End takes a request off the count, and learns from it. Further calls do nothing.
func (f *Flight) End(outcome Outcome, now limit.Instant) {
	l, list := f.limiter, f.in
	if f.limiter = nil; l == nil || f.started == 0 {
		return
	}
	if list != nil {
		list.remove(f, now)
	}
	took := max(f.OriginTime(f.started, now), time.Microsecond).Seconds()
	l.endSlow(f, took)
	switch {
	case f.onTrial && outcome == Answered:
		l.observeTrial(f, took, now)
	case list != &l.flights, outcome == Untimed:
	case f.charged && f.byClient:
		// One client's export says nothing of the pages on its path.
	case outcome == Answered:
		l.shedding.answered(f)
		l.observe(f, took, true, now)
	case took >= f.kind.due():
		// A slow failure is a late answer.
		l.observe(f, took, false, now)
	case f.kind.usual < l.slowAge():
		// Slow requests pile up by themselves, so their failures meet a higher concurrency whatever the cause.
		l.shedding.failed(f, now)
	}
}
