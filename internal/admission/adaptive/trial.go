package adaptive

import (
	"math"
	"slices"
	"time"

	"spillway/internal/admission/limit"
)

const (
	// trialTrend standard errors suggest a backlog. It is high because the question is asked after every answer.
	trialTrend = 4
	// It is proved if answers then come to take trialStretch times as long again.
	trialStretch = 2
	// A trial begins afresh after longestTrend, so that what is long past neither hides a backlog nor suggests one.
	longestTrend = 5 * time.Minute
)

// presumption says whether a kind has been taken for long polls with no proof. Once that is withdrawn, it is not taken for them again.
type presumption uint8

const (
	presumed presumption = iota + 1
	withdrawn
)

func (f *Flight) mayBePoll() bool { return f.Fetch && f.kind.presumption != withdrawn }

// trial watches the kinds that have been slow from the first, until their usual time is known.
//
// A growing queue would become their usual time, and so they would never be overdue. It shows in another
// way: later requests take longer than earlier ones, and unlike after a single slowdown, that goes on.
type trial struct {
	// trend sets the time that answers took against when their requests started, in seconds from began.
	trend correlation
	began limit.Instant
	// took is of the latest answers. suspected is what it was when the trend was first clear, or 0.
	took      average
	suspected float64
	// lateWitnesses counts those since the last that was on time. The latest was found late at lastLate.
	lateWitnesses int
	lastLate      limit.Instant
}

func (t *trial) noteAnswer(f *Flight, took float64) {
	if f.started.Sub(t.began) > longestTrend {
		*t = trial{began: f.started}
	}
	t.trend.add(f.started.Sub(t.began).Seconds(), math.Log(took))
	t.took.add(took, 1.0/8)
	// A small origin with room has short queues, which come and go. Quick answers have been in no backlog.
	if t.suspected == 0 && f.met > chanceCluster && t.took.mean > slowFirst && t.trend.score() > trialTrend {
		t.suspected = t.took.mean
	}
}

// failed does not go by one late witness, which may have met a pause.
func (t *trial) failed() bool {
	return t.suspected > 0 && t.took.mean > trialStretch*t.suspected || t.lateWitnesses >= 2
}

// untried reports whether a growing queue could still pass for a kind's usual time.
func (l *Limiter) untried(k *kind) bool {
	return l.state != Limiting && (k.lessons(l.baseline) < memory || l.trial.suspected > 0)
}

// awaitsTrial is never true of a page or a file, which is no long poll, however slow a backlog has made it.
func (l *Limiter) awaitsTrial(f *Flight) bool {
	return f.Fetch && l.slowKind(f.kind) && l.untried(f.kind)
}

// beginTrial is for a request that starts in the slow lane.
func (l *Limiter) beginTrial(f *Flight, now limit.Instant) {
	f.onTrial, f.baseline = l.awaitsTrial(f), l.baseline
	// A family's record also stands for pages.
	f.lesson = f.onTrial && !f.kind.shared() && f.kind.wantsLesson(l.baseline, now)
}

func (l *Limiter) observeTrial(f *Flight, took float64, now limit.Instant) {
	if f.baseline != l.baseline {
		return
	}
	if f.kind.presumption == presumed && !l.slowKind(f.kind) {
		// Its answers have turned quick, so the first ones only met a stall.
		l.withdraw(f.kind, now)
		return
	}
	if f.lesson {
		f.kind.noteTime(took)
		f.kind.learn(took, l.baseline)
	}
	if !f.proven {
		l.trial.noteAnswer(f, took)
	}
}

// withdraw counts a kind's requests as work again, and forgets what they have taught.
func (l *Limiter) withdraw(k *kind, now limit.Instant) {
	k.presumption, k.slowShare = withdrawn, average{weight: 1}
	k.forget(l.baseline)
	for next := l.slow.unproven.oldest; next != nil; {
		f := next
		if next = f.newer; f.kind == k {
			l.countAsWork(f, now)
			f.lesson = false
		}
	}
}

// endTrial sets the limit to work, since the requests on trial have proved to be a backlog.
func (l *Limiter) endTrial(now limit.Instant) {
	var kinds []*kind
	for f := l.slow.unproven.oldest; f != nil; f = f.newer {
		if f.onTrial && !slices.Contains(kinds, f.kind) {
			kinds = append(kinds, f.kind)
		}
	}
	for _, k := range kinds {
		l.withdraw(k, now)
	}
	l.demand.slow.rate = average{}
	// The search takes its first guess from the work done since a hold began.
	l.hold = hold{began: now, cold: coldStart{batch: l.flights.count}}
	l.search.backlog = backlog{began: now}
	l.beginLimiting(now)
}

// trustsPolls reports whether presumed long polls have the slow lane to themselves, unhindered. A cold start knows no usual number of them.
func (l *Limiter) trustsPolls() bool {
	return l.slow.presumedAt != 0 && l.state == Holding && l.hold.cold.batch > 0
}

// mayBePolls reports whether a cold start's slots are mostly held by fetches, and the first of those are not clearly being answered.
func (l *Limiter) mayBePolls() bool {
	// Of a few polls, events may end most.
	const byChance = 8
	c, fetches, left := &l.hold.cold, 0, 0
	// Their times are so scattered that a few can fall on a line, and limiting them by mistake costs minutes.
	if c.batch == 0 || c.delayedWitness || c.trend.score() >= trialTrend {
		return false
	}
	for f := l.flights.oldest; f != nil; f = f.newer {
		if !f.mayBePoll() {
			continue
		}
		if fetches++; f.placeInBatch > 0 {
			left++
		}
	}
	return 2*fetches > l.flights.count && c.fetchesAnswered <= left+byChance
}

// presumePolls opens the limit, and puts the fetches in flight on trial, with their kinds.
func (l *Limiter) presumePolls(now limit.Instant) {
	l.state, l.since, l.slow.presumedAt = Open, now, now
	for next := l.flights.oldest; next != nil; {
		f := next
		if next = f.newer; f.mayBePoll() {
			f.kind.presumption = presumed
			f.kind.slowShare.add(1, slowShareGain)
			l.flights.move(f, &l.slow.unproven, now)
			f.slow, f.onTrial, f.lesson = true, true, f.lesson && !f.kind.shared()
		}
	}
}
