package admission

import (
	"cmp"
	"time"

	"spillway/internal/admission/limit"
)

const (
	// overloadQuiet is how long a scope must refuse nothing for its overload to end.
	overloadQuiet = 5 * time.Second
	// saturationLinger is how long a refusal counts as others waiting, where there is no queue to wait in.
	saturationLinger = time.Second
)

// Change is what an Event tells of.
type Change uint8

const (
	// Overload is the start or the end of a run of refusals.
	Overload Change = iota
	// LimitActing is the adaptive limit finding its origin saturated, and LimitOpened its letting go. Start is when.
	LimitActing
	LimitOpened
)

// Event is a change in the load at one scope.
type Event struct {
	Change Change
	Scope  Scope
	// Limit is what caused the first refusal.
	Limit string
	Start time.Time
	// End is the time of the last refusal. It is zero, as is Refused, in the event of the start.
	End     time.Time
	Refused uint64
	// Why explains the adaptive limit, where that is the Limit.
	Why string
}

type refusalKind struct{ reason, limit string }

// overload is a run of capacity refusals.
type overload struct {
	limit       string
	first, last limit.Instant
	refused     uint64
}

// refuse turns w away for want of its subqueue's blocker. An empty reason names the blocker.
func (q *fairQueue) refuse(w *Waiter, reason string, now limit.Instant) {
	blocker := w.sub.blocker
	w.verdict, w.decided = Refused, now
	w.Refusal = Refusal{
		Status:     statusUnavailable,
		Reason:     reason,
		Limit:      blocker.name(),
		Scope:      q.state.scope,
		RetryAfter: retryAfter(w.sub.blockedUntil, now, w.key),
		Capacity:   true,
	}
	if w.patience == brief && w.Waited() >= minQueueTimeout && w.sub.blockedUntil == limit.Never {
		// A person who has already waited is spared the jitter.
		w.Refusal.RetryAfter = 1
	}
	switch throttle := w.sub.blockingThrottle(); {
	case throttle != nil:
		w.Refusal.Status, w.Refusal.Reason = throttle.status, throttle.name()
		throttle.refused(w)
	case blocker.name() == LimitAdaptive:
		if w.tier != prefetchTier {
			q.adaptive.refused(w, now)
		}
		w.Refusal.Reason = cmp.Or(reason, AxisMaxConn)
	default:
		w.Refusal.Reason = cmp.Or(reason, blocker.name())
	}
	q.order.correctCost(w, 0, now)
	q.refusals[refusalKind{w.Refusal.Reason, w.Refusal.Limit}]++
	if w.tier == prefetchTier {
		// Nobody is waiting for a prefetch, so dropping one is no overload.
		return
	}
	if len(q.occupied) == 0 {
		q.saturatedUntil.Store(int64(now.Add(saturationLinger)))
	}
	q.noteOverload(blocker.name(), now)
}

func (q *fairQueue) noteOverload(cause string, now limit.Instant) {
	q.overload.last = now
	if q.overload.refused++; q.overload.refused > 1 {
		return
	}
	q.overload.limit, q.overload.first = cause, now
	q.overloaded.Store(true)
	start := Event{Scope: q.state.scope, Limit: cause, Start: now.Time()}
	if rule := q.adaptive.rule; cause == LimitAdaptive && rule != nil {
		start.Why = rule.Why()
	}
	q.core.scheduler.Schedule(now, func(now limit.Instant) {
		q.core.onEvent(start)
		q.watchOverload(now)
	})
}

func (q *fairQueue) watchOverload(now limit.Instant) {
	group := q.lock()
	run := q.overload
	quietAt := run.last.Add(overloadQuiet)
	if now >= quietAt {
		q.overload = overload{}
		q.overloaded.Store(false)
	}
	group.unlock()

	if now < quietAt {
		q.core.scheduler.Schedule(quietAt, q.watchOverload)
		return
	}
	q.core.onEvent(Event{Scope: q.state.scope, Limit: run.limit, Start: run.first.Time(), End: run.last.Time(), Refused: run.refused})
}
