package adaptive

import (
	"math"
	"time"

	"spillway/internal/admission/limit"
)

const (
	// The limit is about the knee times the gain of the phase.
	measureGain, dipGain, restGain, probeGain = 0.5, 0.7, 1.15, 1.8
	// Samples count as under the knee up to underGain times it, and as over it from overGain.
	underGain, overGain = 0.95, 1.4
	// mostRise bounds the limit by the concurrency that has been seen, so that it rises in steps that can be judged.
	mostRise = 1.8

	// Dips go on until the usual times are known to precision, but take no more than mostDipShare of the samples.
	precision, mostDipShare = 0.15, 0.13
	// Samples fade over memoryFactor times as many as that precision takes, and over at least leastMemory seconds.
	memoryFactor, leastMemory = 20, 4.0
	shortestWindow            = 0.05

	// A settled search dips for the first dipShare of each cycle of the wall clock, which is doubled until it spans cyclePages.
	shortestCycle        = 4 * time.Second
	cyclePages, dipShare = 24, 0.1
	// Probes go on until a higher knee is ruledOut, by odds of 20 to 1,
	// but take no more than leastProbes samples, or mostProbeShare of them all.
	ruledOut, leastProbes, mostProbeShare = 3, 16, 0.3
	// Between those dips it leaves its rest only when it has under this share of the samples that it wants.
	scarce = 0.25
)

// search keeps the limit a little over the knee of a curve, which it fits after each window of answers.
//
// Times under the knee give the usual time, times over it give the capacity, and the knee is their product.
// So the search dips under the knee, or probes over it, whenever the curve has too few samples on that side.
type search struct {
	// began is put off for as long as the backlog drains.
	began limit.Instant
	phase phase
	// dipDue overrides the phase. See keepTime.
	dipDue bool
	knee   float64
	curve  curve
	// started is false until the first fit, and settled until there have been samples on both sides of the knee.
	started, settled bool
	window           window
	change           changeDetector
	backlog          backlog
	// doubted says that the origin may never have been saturated.
	doubted bool
	// reached is the highest concurrency of late windows, and stretch that of the last.
	reached, stretch float64
}

type phase uint8

const (
	measuring phase = iota
	dipping
	resting
	probing
)

// window sums the samples since the last fit. It lasts for a request in each slot.
type window struct {
	began              limit.Instant
	count, concurrency float64
}

// keepTime makes the replicas in front of an origin dip together. One that dipped
// alone would still meet the others' queue, and would take that for the usual time.
func (s *search) keepTime(typical float64, now limit.Instant) {
	cycle := shortestCycle
	for cycle.Seconds() < cyclePages*typical {
		cycle *= 2
	}
	s.dipDue = s.settled && (time.Duration(now)%cycle).Seconds() < dipShare*cycle.Seconds()
}

func (s *search) current() phase {
	if s.dipDue {
		return dipping
	}
	return s.phase
}

func (s *search) limit() float64 {
	switch s.current() {
	case measuring:
		return max(math.Round(measureGain*s.knee), 1)
	case dipping:
		return max(dipGain*s.knee, 1)
	case probing:
		return min(probeGain*s.knee+0.7, mostRise*s.reached+1)
	}
	// A small origin, and one whose times vary, needs more of a queue to stay busy.
	spare := 1.3*s.curve.variance.mean*math.Sqrt(s.knee) + min(0.3, s.knee/4)
	return min(restGain*s.knee+spare, max(mostRise*s.reached, 2))
}

// underKnee reports whether requests that start now should meet no queue.
func (s *search) underKnee() bool { return s.current() == measuring || s.current() == dipping }

// begin starts from a guess at the knee.
func (s *search) begin(guess float64, now limit.Instant) {
	*s = search{began: now, knee: max(guess, 1), window: window{began: now}, curve: curve{variance: s.curve.variance}, backlog: s.backlog}
}

// beginAgain discards the curve, when the origin is no longer what it describes.
func (s *search) beginAgain(guess float64, now limit.Instant) {
	s.begin(guess, now)
	s.started = true
}

// accepts reports whether a request met no backlog, and so is a sample.
func (s *search) accepts(started limit.Instant, concurrency float64) bool {
	if concurrency > farOver(s.knee) && started >= s.window.began {
		// Slow requests keep the origin far over the limit. Unless the guess follows, nothing is ever measured.
		s.knee = concurrency / 2
	}
	return started >= s.began && concurrency <= farOver(s.knee)
}

// add takes in a sample, and reports whether the origin has changed, so that the usual times are to be measured afresh.
func (s *search) add(next sample, now limit.Instant) (changed bool) {
	if expected := s.curve.expect(next, s.knee); expected > 0 {
		// Requests that are at the origin together are late or early together, so a wide origin needs more of them.
		doubt := s.curve.variance.mean + 0.1 + s.knee/50
		if s.settled {
			if move := s.change.add(next.took/expected, next.weight/doubt); move != 0 {
				s.beginAgain(move*s.knee, now)
				return true
			}
		}
		// One outlier must not outweigh the rest.
		next.took = min(next.took, 5*expected)
	}
	s.curve.add(next)
	w := &s.window
	w.count, w.concurrency = w.count+next.weight, w.concurrency+next.weight*next.concurrency
	// A fit in the middle of a change would explain it away as a different knee.
	if elapsed := now.Sub(w.began).Seconds(); w.count >= max(s.limit(), 3) && elapsed >= shortestWindow && !s.change.suspected() {
		s.refit(elapsed)
		*w = window{began: now}
	}
	return false
}

func (s *search) refit(elapsed float64) {
	lastLimit := s.limit()
	wanted := max(s.curve.variance.mean/(precision*precision), 1.5*s.knee, 4)
	s.curve.fade(math.Exp(-min(s.window.count/(memoryFactor*wanted), elapsed/leastMemory)))
	knee, againstHigher := s.curve.fit(s.knee)
	s.knee, s.started = knee, true

	concurrency := s.window.concurrency / s.window.count
	s.reached, s.stretch = max(concurrency, 0.8*s.reached), stretchAt(concurrency, s.knee)

	if !s.backlog.spent {
		s.heedBacklog(concurrency, lastLimit)
	}

	all := s.curve.countBetween(0, math.Inf(1))
	wanted = min(wanted, mostDipShare*all)
	if s.settled {
		wanted *= scarce
	}
	// A request that was nearly alone is under any knee.
	under, over := s.curve.countBetween(0, max(underGain*s.knee, 1.3)), s.curve.countBetween(overGain*s.knee, math.Inf(1))
	mayBeHigher := againstHigher < ruledOut && over < max(leastProbes, mostProbeShare*all)
	switch {
	case mayBeHigher && under >= min(3, wanted):
		s.phase = probing
	case under < wanted && (over >= under/2 || under < 3):
		s.phase = dipping
	case over < wanted/2:
		// Resting is over the knee too, so half as many probes will do.
		s.phase = probing
	default:
		s.phase, s.settled, s.backlog.spent, s.doubted = resting, true, true, false
	}
}

// heedBacklog corrects the first fits, which have few samples, by what the origin did with its backlog.
func (s *search) heedBacklog(concurrency, lastLimit float64) {
	// A backlog is at least leastBacklog times the knee.
	const leastBacklog, mostAbove, firstFits = 3, 1.5, 6
	b := &s.backlog
	knee, covered := b.knee(&s.curve)
	if knee > max(s.knee, s.curve.highest()) {
		s.knee, s.reached = knee, max(s.reached, knee/overGain)
	}
	// Load that held no slot makes it err low, so later fits are free to go higher.
	if b.fits++; b.fits <= firstFits && covered && leastBacklog*knee < float64(b.peak) {
		s.knee = max(min(s.knee, mostAbove*knee), 1)
	}
	// Where answers take about as long as in the backlog, and no longer than lower down, each probe is twice the last.
	if s.doubted = leastBacklog*knee > float64(b.peak+b.slow) && s.knee > 0.9*concurrency; s.doubted {
		least := 2 * lastLimit / probeGain
		s.knee, s.reached = max(s.knee, least), max(s.reached, least)
	}
}
