package adaptive

import (
	"time"

	"spillway/internal/admission/limit"
)

// ReviewGap is how often the requests in flight are looked over.
const ReviewGap = 10 * time.Millisecond

const (
	// onTime is the most that answers may take, as a multiple of the usual, to show that the origin has no backlog.
	onTime = 1.75
	// leastOverdue requests must be overdue, with no later one answered on time, for a hold to begin.
	leastOverdue = 4
	// With surgeFactor times the usual number in flight, surgeLate of them past their usual time begin a hold too.
	surgeFactor, surgeLate = 4, 8
	// rateMemory is how long the usual demand is averaged over.
	rateMemory = 20.0
	// refusalEcho is how long a refusal counts as a request waiting, where there is no queue to wait in.
	refusalEcho = 250 * time.Millisecond
	// calmAfter is how long after its last refusal the limit opens again.
	calmAfter = 10 * time.Second
)

// answers is what the latest answers show of the origin.
type answers struct {
	last    limit.Instant
	lastGap float64
	// asked is when the first request since the last answer was sent, or 0 if none has been.
	asked limit.Instant
	// resumed is when the origin last came out of a stall. Requests that began earlier are not judged,
	// so that the limit is then where it was before.
	resumed limit.Instant
	// judged counts the answers since then. An origin that answers only in bursts has not stalled before each.
	judged int
	// took is their time, and stretch the same as a multiple of the usual.
	took, stretch average
	// overtaken is when the latest request to be answered on time began. Whatever began earlier is not in a backlog.
	overtaken limit.Instant
}

// noteStall looks for the end of a silence far longer than both a response and the silence before.
func (a *answers) noteStall(f *Flight, typical float64, now limit.Instant) {
	gap := now.Sub(max(a.last, f.started)).Seconds()
	if f.kind.learned > 0 && (f.kind.known() || !f.kind.shared()) && a.judged > 0 && gap > 4*max(typical, f.kind.usual, f.kind.recent.mean, a.lastGap, 5*jitter) {
		a.resumed, a.judged = now, 0
	}
	a.last, a.lastGap, a.asked = now, gap, 0
}

func (a *answers) judge(f *Flight, took float64) {
	a.judged++
	stretch := (took + jitter) / (f.kind.usual + jitter)
	if a.stretch.add(stretch, 1.0/8); max(stretch, a.stretch.mean) < onTime {
		a.overtaken = max(a.overtaken, f.started)
	}
}

// arrivals is what has come since the last review, and what comes in a second while the limit is open.
type arrivals struct {
	latest float64
	rate   average
}

// demand is what is asked of the origin.
type demand struct {
	// work is in seconds at the origin. requests counts the same by number, and slow counts those whose work is not known.
	work, requests, slow arrivals
	// openFor is how long the limit has been open, in all.
	openFor float64
	// waitingSince is 0 unless requests have been waiting without a break.
	waitingSince, lastWaiting, lastRefusal limit.Instant
	// slowWait says that Slow requests wait. They count as waiting only during a hold.
	slowWait bool
}

// usual is the work that comes in a second, which is also how many requests are usually in flight.
// It is 0 for a pool that has only just started, whose first traffic may be the overload itself.
func (d *demand) usual() float64 {
	if d.work.rate.weight < 0.1 {
		return 0
	}
	return d.work.rate.mean
}

// learn takes what has come since the last review as usual.
func (d *demand) learn(elapsed float64) {
	for _, a := range []*arrivals{&d.work, &d.requests, &d.slow} {
		a.rate.add(a.latest/elapsed, min(elapsed/rateMemory, 1))
	}
	d.openFor += elapsed
}

func (d *demand) waiting() bool { return d.waitingSince != 0 }

func (d *demand) noteWaiting(waiting int, now limit.Instant) {
	if waiting == 0 && now.Sub(d.lastRefusal) > refusalEcho {
		d.waitingSince = 0
		return
	}
	if d.lastWaiting = now; d.waitingSince == 0 {
		d.waitingSince = now
	}
}

// Refused notes that a request was turned away for want of room.
func (l *Limiter) Refused(f *Flight, now limit.Instant) {
	if !f.slow || l.state == Holding {
		l.demand.lastRefusal = now
	}
}

// Review looks over the requests in flight, and moves between states.
// slowWaiting is how many Slow requests wait for room, and waiting how many others do.
func (l *Limiter) Review(waiting, slowWaiting int, now limit.Instant) {
	elapsed, d := now.Sub(l.reviewed), &l.demand
	if elapsed < ReviewGap {
		return
	}
	l.hold.offered, l.hold.slowOffered = l.hold.offered+d.work.latest, l.hold.slowOffered+d.slow.latest
	if l.state == Open && l.reviewed != 0 {
		d.learn(elapsed.Seconds())
	}
	d.work.latest, d.requests.latest, d.slow.latest = 0, 0, 0
	if l.reviewed = now; l.state == Holding {
		waiting += slowWaiting
	}
	d.noteWaiting(waiting, now)
	d.slowWait = slowWaiting > 0
	l.search.keepTime(l.typical.mean, now)
	l.shedding.review(d.waiting(), now)

	if l.state == Limiting {
		l.reviewBlame(now)
	}

	switch overdue := l.lookOver(now); {
	case l.state != Limiting && l.trial.failed():
		l.endTrial(now)
	case l.state == Open && overdue >= leastOverdue:
		l.beginHold(overdue, now)
	case l.state == Holding:
		l.reviewHold(overdue, waiting, elapsed, now)
	case l.state == Limiting && (l.calm(now) || l.onlySlowAreLeft(now)):
		l.state, l.since = Open, now
	case l.state == Limiting && l.draining():
		// The longer the origin works through its backlog, the better that shows its capacity.
		l.search.begin(l.likelyKnee(now), now)
	}
}

// calm reports whether the slots have been enough of late. The slow lane is narrow for as long
// as the limit acts, however much room the origin has, so those who wait for it only put that off.
func (l *Limiter) calm(now limit.Instant) bool {
	d := &l.demand
	short := max(d.lastRefusal, l.since)
	if d.slowWait {
		short = max(short, d.lastWaiting)
	}
	return !d.waiting() && now.Sub(short) >= calmAfter
}

// draining reports whether the backlog from before the first measurement is still at the origin.
func (l *Limiter) draining() bool {
	// The last of it may be long polls, which later requests overtake.
	overtaken := l.search.backlog.drained && l.answers.overtaken > l.since
	return !l.search.started && float64(l.flights.count) > l.search.limit()+1 && l.flights.oldest.started <= l.since && !overtaken
}

// lookOver takes off the count the requests that are not the origin's work, and returns how many of the rest are overdue.
func (l *Limiter) lookOver(now limit.Instant) (overdue int) {
	l.proveSlow(now)
	// A stall makes no request slow.
	late, sinceStall := 0, now.Sub(l.answers.resumed).Seconds()
	for next := l.flights.oldest; next != nil; {
		f := next
		next = f.newer
		age := f.OriginTime(f.started, now).Seconds()
		l.hearWitness(f, age, false, now)
		// In a stall, each that took the reserve would make way for another.
		if l.state == Limiting && age > l.slowAge() && f.started < l.answers.last {
			l.flights.markHeavy(f)
		}
		switch {
		case f.paced(now):
			l.flights.remove(f, now)
		case min(age, sinceStall) > l.slowAge() && l.setAside(f, age, now):
		case f.started < l.answers.overtaken:
		case age > f.kind.due():
			overdue++
		case f.kind.mature() && age > f.kind.usual+jitter:
			late++
		}
	}
	// In a surge, each moment before the hold adds a backlog of several more. So many
	// requests past their usual time are then as sure a sign as a few that are overdue.
	if usual := l.demand.usual(); usual > 0 && float64(l.flights.count) > surgeFactor*usual+surgeLate && late >= surgeLate {
		overdue += late
	}
	return overdue
}

// Silent reports whether the origin has stopped answering, and the limit has stepped in.
// One that has been sent nothing since its last answer has not.
func (l *Limiter) Silent(now limit.Instant) bool {
	return l.state != Open && l.answers.asked != 0 && now.Sub(l.answers.asked).Seconds() >= max(1, 4*l.typical.mean)
}
