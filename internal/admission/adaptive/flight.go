package adaptive

import (
	"time"

	"spillway/internal/admission/limit"
)

// Flight is one request at the origin. Its caller owns it, and clears it before using it again.
type Flight struct {
	// Download and Upload are the waits for the client, which are not the origin's work. Upload may be nil.
	Download limit.ClientWait
	Upload   *limit.ClientWait
	// Fetch says that a script or a program sent it, by any method, so that it could be a long poll.
	Fetch bool

	limiter *Limiter
	kind    *kind
	client  uint64
	// favoured is as given to Arrive. slow says that it goes by the slow lane, and proven that it is counted in slowLane.proven.
	favoured, slow, proven bool
	// charged says that it was taken out of the slow lane by blame. byClient says that its client is slow, and not its kind.
	charged, byClient bool
	// onTrial says that it is slow, and of a kind whose usual time is still to be learned.
	onTrial bool
	// light says that its size is Light. places is how many it holds beside the slots, or 0 if it holds a slot.
	light  bool
	places int
	// heavy says that it is expected to hold its slot for long.
	heavy bool
	// witness says that its time is evidence of whether others are a backlog, and that it has yet to be counted.
	witness bool

	// in is the list that it is on, if any.
	in               *flights
	older, newer     *Flight
	arrived, started limit.Instant
	// met is how many were on the list when it started, itself included, and metHeavy how many of those were heavy.
	// slotTime is the list's at that moment.
	met, metHeavy int
	slotTime      float64
	// placeInBatch counts from 1 among those that were in flight when a coldStart began.
	placeInBatch int
	// lesson says that its kind learns from it, as part of baseline.
	lesson   bool
	baseline int32
}

// Outcome is how a request ended.
type Outcome uint8

const (
	// Untimed says nothing of the origin: the client left, or was the cause of the delay.
	Untimed Outcome = iota
	// Answered is a whole response, or the head of a stream.
	Answered
	// Failed is a timeout, a lost connection, or a status from 500 up.
	Failed
)

// Slow reports whether the request is a long poll, a stream or an export, whose time is not the typical.
func (f *Flight) Slow() bool { return f.slow || f.proven }

// OriginTime returns the time from start to now, less that spent waiting for the client.
func (f *Flight) OriginTime(start, now limit.Instant) time.Duration {
	return max(now.Sub(start)-max(f.Download.Total(now), f.Upload.Total(now)), 0)
}

func (f *Flight) paced(now limit.Instant) bool { return f.Download.Paced(now) || f.Upload.Paced(now) }

// flights is a list of requests at the origin, in the order in which they were added.
type flights struct {
	oldest, newest *Flight
	// count is those that hold a slot, and beside is the places that the rest hold.
	count, beside int
	// heavy is how many of count are.
	heavy int
	// slotTime is the integral of count up to changed, in seconds.
	slotTime float64
	changed  limit.Instant
}

func (s *flights) tally(f *Flight, change int) {
	if s.beside += change * f.places; f.places == 0 {
		s.count += change
		if f.heavy {
			s.heavy += change
		}
	}
}

func (s *flights) markHeavy(f *Flight) {
	s.tally(f, -1)
	f.heavy = true
	s.tally(f, 1)
}

func (s *flights) markAllHeavy() {
	for f := s.oldest; f != nil; f = f.newer {
		s.markHeavy(f)
	}
}

// hasKind reports whether a request of a kind is on the list, and started by some time.
func (s *flights) hasKind(k *kind, by limit.Instant) bool {
	for f := s.oldest; f != nil && f.started <= by; f = f.newer {
		if f.kind == k {
			return true
		}
	}
	return false
}

func (s *flights) advance(now limit.Instant) {
	if now > s.changed {
		s.slotTime += float64(s.count) * now.Sub(s.changed).Seconds()
		s.changed = now
	}
}

func (s *flights) add(f *Flight, now limit.Instant) {
	s.advance(now)
	if f.older, f.newer = s.newest, nil; f.older != nil {
		f.older.newer = f
	} else {
		s.oldest = f
	}
	s.newest = f
	s.tally(f, 1)
	f.in, f.started, f.met, f.metHeavy, f.slotTime = s, now, s.count, s.heavy, s.slotTime
}

func (s *flights) remove(f *Flight, now limit.Instant) {
	s.advance(now)
	if f.older != nil {
		f.older.newer = f.newer
	} else {
		s.oldest = f.newer
	}
	if f.newer != nil {
		f.newer.older = f.older
	} else {
		s.newest = f.older
	}
	s.tally(f, -1)
	f.in, f.older, f.newer = nil, nil, nil
}

// move puts a request on another list, and keeps the time at which it started.
func (s *flights) move(f *Flight, to *flights, now limit.Instant) {
	started := f.started
	s.remove(f, now)
	to.add(f, now)
	f.started = started
}

// concurrency is how many were at the origin, on average, while f was. f has just been removed.
func (s *flights) concurrency(f *Flight) float64 {
	elapsed := s.changed.Sub(f.started).Seconds()
	if elapsed <= 0 {
		return float64(f.met)
	}
	return (s.slotTime - f.slotTime) / elapsed
}
