package adaptive

import "spillway/internal/admission/limit"

const (
	// A kind is light if it takes under lightShare of a typical page's time. A file may have
	// been timed only at a busy origin, so it is light under lightFileShare, and until it has been timed.
	lightShare, lightFileShare = 0.25, 0.6
	// Beside each slot there are besideEach places. A file takes one, and a fetch takes fetchPlaces.
	besideEach, fetchPlaces = 4, 3
)

// isLight reports whether requests of a kind may go beside the slots, as those do that cost far less than a page.
//
// At a busy origin such a request spends most of its time behind pages. In a page's slot it would leave the
// origin idle afterwards, and each round of a page's files would wait twice: for the slot, and then at the origin.
func (l *Limiter) isLight(k *kind) bool { return l.state == Limiting && k.light }

// hasRoomBeside bounds the light requests, since a kind may prove dearer than it was.
// An origin that sheds load counts every request alike, so it gets none beside the slots.
func (l *Limiter) hasRoomBeside() bool {
	return l.state == Limiting && l.shedding.limit == 0 && l.flights.beside < besideEach*max(4, l.Limit())
}

// placesFor returns how many places beside the slots a request takes as it starts, or 0 if it takes a slot.
func (l *Limiter) placesFor(f *Flight) int {
	switch {
	case !f.light || !l.hasRoomBeside():
		return 0
	case f.kind.file:
		return 1
	}
	return fetchPlaces
}

// learn takes in a lesson, and decides whether its kind is light.
func (l *Limiter) learn(k *kind, took float64, now limit.Instant) {
	if l.isLight(k) {
		// The wait behind pages would hide its usual time, which is kept unless it now takes as long as they do.
		k.baseline = l.baseline
		if k.asLight += (took - k.asLight) / 8; k.asLight > l.typical.mean {
			k.light, k.usual, k.weight, k.asLight = false, k.asLight, 1, 0
			// The curve holds the slowness that it caused from beside the slots.
			l.search.beginAgain(l.search.knee, now)
			l.newBaseline()
		}
		return
	}
	k.learn(took, l.baseline)
	if !k.known() && k.learned >= fewLessons && k.usual < slowFirst && k.slowShare.mean == 0 {
		k.seenQuick = !l.flights.hasKind(k, now) && !l.slow.unproven.hasKind(k, now)
	}
	// Until the search has settled, the typical time may still hold the backlog's queueing.
	if k.weight >= 6 && (l.state == Open || l.search.settled) {
		k.light = k.usual < lightShare*l.typical.mean || k.file && k.usual < lightFileShare*l.typical.mean
	}
}
