package adaptive

import (
	"math"
	"time"

	"spillway/internal/admission/limit"
)

// observe takes in how long a request was at the origin.
func (l *Limiter) observe(f *Flight, took float64, answered bool, now limit.Instant) {
	k := f.kind
	if answered {
		k.noteTime(took)
	}
	l.noteWork(f, took)
	if l.state != Open && answered {
		l.search.backlog.noteAnswer(l.kinds.row(k, f.favoured), l.flights.count, now)
	}
	// A path that has only ever failed would hide the end of a stall.
	if l.substantial(k) && (answered || k.learned > 0) {
		l.answers.took.add(took, 1.0/8)
		l.answers.noteStall(f, l.typical.mean, now)
	}
	if f.started < l.answers.resumed {
		return
	}
	if l.state == Limiting && f.baseline == l.baseline && f.places == 0 {
		l.measure(f, took, now)
	}
	l.hearWitness(f, took, true, now)
	if l.state == Holding {
		l.noteColdStart(f, took, now)
	}
	if k.slowFromCold && l.untried(k) {
		l.trial.noteAnswer(f, took)
	}
	if k.lessons(f.baseline) >= sightingsToOwn {
		// One outlier must not outweigh the rest.
		took = min(took, 4*k.usual+2*l.typical.mean)
	}
	if k.learned > 0 {
		l.noteTypical(k)
		if l.substantial(k) {
			l.answers.judge(f, took)
			l.hold.judge(f, took)
			if !f.heavy && f.places == 0 {
				l.share.noteAnswer(f, took, now)
			}
		}
	} else if answered && !k.file && l.state != Open && 2*jitter < took && took < youngDue {
		// On a quiet site a hold can begin before any page has been timed. One this quick still shows that much older requests are no backlog.
		l.answers.overtaken = max(l.answers.overtaken, f.started.Add(-time.Second))
	}
	if f.baseline != l.baseline || l.state == Holding && now.Sub(l.since) > lessonsIntoHold && !l.hold.cold.slow() {
		return
	}
	if f.lesson && answered {
		l.learn(k, took, now)
	}
}

// measure hands a request to the search for the knee.
func (l *Limiter) measure(f *Flight, took float64, now limit.Instant) {
	// At workers, what counts is the concurrency when it came; at processors, the mean while it ran.
	concurrency := math.Sqrt(float64(f.met) * max(l.flights.concurrency(f), 1))
	if !l.isLight(f.kind) && l.search.accepts(f.started, concurrency) {
		if l.search.add(sample{l.kinds.row(f.kind, f.favoured), took, concurrency, l.weight(f.kind)}, now) {
			l.newBaseline()
		}
	}
	if l.substantial(f.kind) {
		_, l.carry = math.Modf(l.carry + math.Phi)
	}
}

// weight is how much a kind's answers say of the knee. A short request's time
// is mostly the wait behind others, which stretches it far more than a page's.
func (l *Limiter) weight(k *kind) float64 {
	weight := 1.0
	if k.learned > 0 && 1.3*k.usual < l.typical.mean {
		weight = math.Pow(1.3*k.usual/l.typical.mean, 2)
	}
	if k.file && k.usual < 0.9*l.typical.mean {
		// Files come in bursts, and would outvote the pages, unless they are the work themselves.
		weight /= 8
	}
	return weight
}

// newBaseline has the usual times measured afresh.
func (l *Limiter) newBaseline() {
	l.baseline++
	l.typical.weight = min(l.typical.weight, 0.02)
}

// noteTypical averages over some 64 pages. Quick requests count for little, so that a page's
// fetches do not make pages look slow, and so do those of seconds, so that long polls do not look typical.
func (l *Limiter) noteTypical(k *kind) {
	const fullWeight = 0.25
	if k.baseline == l.baseline && !l.probes.include(k) && (!k.file || k.usual > 2*jitter) {
		weight := min(k.usual, fullWeight, 0.05/(k.usual*k.usual))
		l.typical.add(k.usual, weight/(64*min(max(l.typical.mean, k.usual), fullWeight)))
	}
}

// substantial is false for a kind whose speed proves nothing about the app,
// since a server in front of it may be answering: files, and health checks.
func (l *Limiter) substantial(k *kind) bool {
	// An origin that serves nothing but quick files has no typical time, and they are all its work.
	if k.file {
		return l.typical.mean == 0 && l.state != Open || k.usual >= max(l.typical.mean/4, 2*jitter)
	}
	return k.learned == 0 || !l.probes.include(k) && k.usual >= min(l.typical.mean/4, 2*jitter)
}

// cost is the work expected of a request.
func (l *Limiter) cost(f *Flight) float64 {
	switch {
	case f.kind.learned == 0:
		return l.typical.mean
	case l.probes.include(f.kind):
		return 0
	}
	return f.kind.usual
}
