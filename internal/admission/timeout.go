package admission

import (
	"time"

	"spillway/internal/admission/adaptive"
	"spillway/internal/admission/limit"
)

const (
	minQueueTimeout = time.Second
	maxQueueTimeout = 30 * time.Second
	// lastChanceTimeout is the least wait for a request that a browser will not send again by itself.
	lastChanceTimeout = 10 * time.Second
)

// patience says how long a waiter waits, unless the operator has set a timeout.
type patience uint8

const (
	ordinary patience = iota
	// brief is for a browser of which nothing is known. In an overload it does better to get the waiting page, and come back with evidence.
	brief
	// lastChance is for a form, and for the rest of a page.
	lastChance
	numPatiences
)

// arrivalList holds the waiters of one patience, in the order in which they came and so will time out.
type arrivalList struct{ oldest, newest *Waiter }

func (l *arrivalList) add(w *Waiter) {
	if w.older = l.newest; w.older != nil {
		w.older.newer = w
	} else {
		l.oldest = w
	}
	l.newest = w
}

func (l *arrivalList) remove(w *Waiter) {
	if w.older != nil {
		w.older.newer = w.newer
	} else {
		l.oldest = w.newer
	}
	if w.newer != nil {
		w.newer.older = w.older
	} else {
		l.newest = w.older
	}
	w.older, w.newer = nil, nil
}

// timeout is how long an ordinary waiter waits.
func (q *fairQueue) timeout() time.Duration {
	if q.settings.Timeout > 0 {
		return q.settings.Timeout
	}
	return min(max(3*q.order.typical.mean, 3*q.order.navigations.mean, minQueueTimeout, q.adaptive.patience()), maxQueueTimeout)
}

// timeouts returns the wait for each patience.
func (q *fairQueue) timeouts() [numPatiences]time.Duration {
	timeout := q.timeout()
	waits := [...]time.Duration{ordinary: timeout, brief: timeout, lastChance: timeout}
	if q.settings.Timeout == 0 {
		waits[lastChance] = max(timeout, lastChanceTimeout)
		if q.overload.refused > 0 || q.adaptive.is(adaptive.Limiting) && q.adaptive.patience() == 0 {
			waits[brief] = minQueueTimeout
		}
	}
	return waits
}

// expire refuses the waiters that have waited too long.
func (q *fairQueue) expire(now limit.Instant) {
	for p, timeout := range q.timeouts() {
		for list := &q.arrived[p]; list.oldest != nil && now >= list.oldest.arrived.Add(timeout); {
			w := list.oldest
			q.dequeue(w, now)
			q.refuse(w, ReasonQueueTimeout, now)
			w.notify(q.core.scheduler, now)
		}
	}
}

// nextDue returns when time alone may next decide a waiter.
func (q *fairQueue) nextDue() limit.Instant {
	due := limit.Never
	for p, timeout := range q.timeouts() {
		if oldest := q.arrived[p].oldest; oldest != nil {
			due = min(due, oldest.arrived.Add(timeout))
		}
	}
	for _, sub := range q.occupied {
		due = min(due, sub.blockedUntil)
	}
	return due
}
