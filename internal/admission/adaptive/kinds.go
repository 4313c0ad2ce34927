package adaptive

import (
	"math"
	"time"

	"spillway/internal/admission/limit"
)

const (
	// kindSlots records take 248 KiB for a pool, however many paths there are.
	kindSlots = 1 << 10
	// A shape gets its own record once it has been seen a few times, and keeps it until others have outnumbered it.
	sightingsToOwn, mostSightings = 4, 16

	// firstLessons is how many of a new kind's first requests are all learned from. They are chosen
	// as they start: the first to end would be the quickest, and later ones may have queued.
	firstLessons = 32
	// fewLessons are enough to show that a kind is quick.
	fewLessons = 3
	// After those, calm traffic gives a lesson this often. With memory, that makes the usual time
	// follow over half a minute, too slowly for a growing queue to pass for normal.
	lessonGap = 250 * time.Millisecond
	memory    = 128

	// A request is overdue after unknownDue if none of its kind has been timed, and after at least youngDue if few have.
	unknownDue, youngDue = 0.35, 0.15
	// jitter is delay, in seconds, that says nothing of load: the network's and the schedulers'.
	jitter = 0.01
)

// timing is the mean time of the lessons: the requests that are thought to have met no queue at the origin.
type timing struct {
	// baseline is the Limiter.baseline that it belongs to.
	baseline      int32
	usual, weight float64
}

// lessons returns how many the mean is of, or 0 if it is out of date.
func (t *timing) lessons(baseline int32) float64 {
	if t.baseline != baseline {
		return 0
	}
	return t.weight
}

func (t *timing) add(took float64, baseline int32) {
	t.baseline, t.weight = baseline, min(t.lessons(baseline)+1, memory)
	t.usual += (took - t.usual) / t.weight
}

// kind is what is known of like requests.
type kind struct {
	hash      uint64
	sightings int32
	file      bool
	// offered counts the lessons begun, and learned those finished, up to firstLessons.
	offered, learned int32
	nextLesson       limit.Instant
	// seenQuick says that a few lessons were quick, at a time when no slower request of the kind was still unanswered.
	seenQuick bool

	timing
	// deviation is the mean distance from the usual time.
	deviation, quickest float64
	// slowest is of its lessons.
	slowest float64
	// recent is of all its answers, queued or not.
	recent average
	// light is as Limiter.isLight says. asLight is its recent time under the knee while it is light.
	light   bool
	asLight float64
	// row is its row of the curve, from 1, or 0 if it has not needed one yet.
	row uint8

	// slowShare is the share of them that outlasted slowAge while the origin had room.
	slowShare    average
	slowArrivals slowArrivals
	// proven is its share of slowLane.proven.
	proven int
	// blamedAt is when the limit began to act that blames it. slowBlamedAt is the same, if even those expected to be slow are blamed.
	blamedAt, slowBlamedAt limit.Instant

	// heldAt is when it was last in the batch of a coldStart. batchTook is the logarithm of its times in the batch of timedAt.
	heldAt, timedAt limit.Instant
	batchTook       moments
	// slowFromCold says that a coldStart took its slowness for usual.
	slowFromCold bool
	presumption  presumption
}

type kindTable struct {
	families [families]kind
	slots    [kindSlots]kind
	lastRow  uint8
}

// row returns where on the curve a request belongs. People read what the app has cached, and a crawl
// reads the rest. Their shares change with the limit, so each is judged by its own time.
func (t *kindTable) row(k *kind, favoured bool) int {
	if k.row == 0 {
		t.lastRow = t.lastRow%rowsForEach + 1
		k.row = t.lastRow
	}
	if favoured {
		return rowsForEach + int(k.row) - 1
	}
	return int(k.row) - 1
}

// find returns the record to judge a request by, and counts the sighting.
func (t *kindTable) find(s Shape) *kind {
	k := &t.slots[s.hash>>20%kindSlots]
	switch {
	case k.hash == s.hash:
		if k.sightings = min(k.sightings+1, mostSightings); k.sightings >= sightingsToOwn {
			return k
		}
	case k.sightings > 0:
		k.sightings--
	default:
		*k = kind{hash: s.hash, sightings: 1, file: s.family == filesFamily, light: s.family == filesFamily}
	}
	return &t.families[s.family]
}

// wantsLesson reports whether to learn from a request that starts while the limit is open.
func (k *kind) wantsLesson(baseline int32, now limit.Instant) bool {
	if k.baseline != baseline {
		k.forget(baseline)
	}
	if k.offered >= firstLessons && now < k.nextLesson {
		return false
	}
	k.offered, k.nextLesson = min(k.offered+1, firstLessons), now.Add(lessonGap)
	return true
}

func (k *kind) forget(baseline int32) {
	k.baseline, k.weight, k.offered, k.learned, k.quickest, k.slowest, k.seenQuick = baseline, 0, 0, 0, 0, 0, false
}

// noteTime takes in any answer, whether or not it is a lesson.
func (k *kind) noteTime(took float64) {
	k.recent.add(took, 1.0/8)
	if k.quickest == 0 || took < k.quickest {
		k.quickest = took
	}
}

func (k *kind) learn(took float64, baseline int32) {
	if lessons := k.lessons(baseline); lessons > 0 {
		k.deviation += (math.Abs(took-k.usual) - k.deviation) / lessons
	}
	// An outlier is forgotten as the mean forgets it.
	k.slowest = max(took, k.slowest-(k.slowest-k.usual)/memory)
	k.learned = min(k.learned+1, firstLessons)
	k.add(took, baseline)
}

// shared reports whether this is a family's record, which stands for many shapes.
func (k *kind) shared() bool { return k.hash == 0 }

// mature reports whether enough of the first lessons have ended for the slow ones to be among them.
func (k *kind) mature() bool { return k.learned >= firstLessons*3/4 }

// mostlySlow reports whether most of its requests have outlasted slowAge while the origin had room.
func (k *kind) mostlySlow() bool { return k.slowShare.mean > 0.5 }

// known reports whether the usual time can be gone by.
func (k *kind) known() bool { return k.mature() || k.seenQuick }

// due is the age past which few requests of this kind are still at an origin that has room.
func (k *kind) due() float64 {
	switch {
	case k.learned == 0:
		return unknownDue
	case !k.mature():
		return max(youngDue, 1.5*k.quickest)
	}
	return max(1.5*k.usual, k.usual+2*k.deviation) + jitter
}
