package adaptive

import "spillway/internal/admission/limit"

// backlog counts the origin's answers while it had the most to do: from the start of a hold, until a quarter
// of its peak is left. Once their usual times have been measured, Little's law gives the knee at a stroke.
type backlog struct {
	began, ended limit.Instant
	// peak is how many held slots when the limit began to act, and slow how many more were unproven in the slow lane.
	peak, slow int
	// fits counts those that it has corrected.
	fits int
	// answers is by row of the curve.
	answers [curveRows]float64
	// drained says that the count is complete, and spent that the search has settled and has no more use for it.
	drained, spent bool
}

func (b *backlog) noteAnswer(row, inFlight int, now limit.Instant) {
	if b.drained = b.drained || 4*inFlight < b.peak; !b.drained {
		b.answers[row]++
		b.ended = now
	}
}

// knee errs low if the origin had room even then, or unless the curve covers most of the answers.
func (b *backlog) knee(c *curve) (knee float64, covered bool) {
	var work, all, timed float64
	for row, answers := range b.answers {
		if all += answers; c.usual(row) > 0 {
			work, timed = work+answers*c.usual(row), timed+answers
		}
	}
	return work / max(b.ended.Sub(b.began), ReviewGap).Seconds(), timed > 0.6*max(all, float64(b.peak))
}
