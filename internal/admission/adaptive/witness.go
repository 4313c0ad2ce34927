package adaptive

import "spillway/internal/admission/limit"

const (
	// A kind can witness after witnessLessons. One kind's answers can be far apart, as a
	// cache's hits and misses are, so a witness is late at witnessStretch times the slowest of those.
	witnessLessons, witnessStretch = 2 * fewLessons, 3
)

// isWitness reports whether a kind is known to be quick, and so can speak for others whose time is in doubt.
// Long polls and slow pages delay nobody else, but a backlog delays even a health check.
func (l *Limiter) isWitness(k *kind) bool {
	// A record of files, or a family's, stands for too many unlike requests.
	quick := k.known() && k.learned >= witnessLessons && k.usual < slowFirst && !k.file && !k.shared()
	return quick && !l.inBatch(k) && k.presumption == 0 && !k.slowFromCold
}

// pollsInDoubt reports whether many presumed long polls are on trial, and no page has been answered on time beside them.
func (l *Limiter) pollsInDoubt() bool {
	polls := &l.slow.unproven
	return l.state != Limiting && l.answers.overtaken < l.slow.presumedAt && polls.count > chanceCluster && polls.oldest.onTrial
}

// callWitness is for a request that starts. A witness is no lesson, since it may meet a backlog.
func (l *Limiter) callWitness(f *Flight) {
	if f.witness = l.isWitness(f.kind) && (l.state == Holding && l.hold.cold.batch > 0 || l.pollsInDoubt()); f.witness {
		f.lesson = false
	}
}

// hearWitness takes in how long a request has been at the origin, whether or not it has been answered.
func (l *Limiter) hearWitness(f *Flight, age float64, answered bool, now limit.Instant) {
	late := age > witnessStretch*(f.kind.slowest+jitter)
	if !f.witness || !late && !answered {
		return
	}
	l.hold.cold.delayedWitness = late
	// A pause delays all that meet it. So the trial waits for a witness's answer, and counts none that began before then.
	if f.witness = !answered && age < longestGrace.Seconds(); f.witness {
		return
	}
	switch t := &l.trial; {
	case !late:
		t.lateWitnesses = 0
	case l.pollsInDoubt() && f.started > t.lastLate && age > leastSlowAge:
		t.lateWitnesses, t.lastLate = t.lateWitnesses+1, now
	}
}
