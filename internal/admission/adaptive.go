package admission

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"spillway/internal/admission/adaptive"
	"spillway/internal/admission/client"
	"spillway/internal/admission/limit"
)

// adaptiveSlots enforces an adaptive.Limiter at a pool's queue, whose lock guards it.
type adaptiveSlots struct {
	rule *adaptive.Limiter // nil while off
	// on says whether there is a rule, without the lock.
	on    atomic.Bool
	queue *fairQueue
	// acting is what the last Event said of the rule.
	acting bool
}

// set turns the limit on or off. One that stays on keeps what it has learned.
func (a *adaptiveSlots) set(on bool, ceiling int) {
	switch a.on.Store(on); {
	case !on:
		a.rule, a.acting = nil, false
	case a.rule == nil:
		a.rule = adaptive.New(ceiling)
	default:
		a.rule.SetCeiling(ceiling)
	}
}

// is reports whether the limit is on, and in this state.
func (a *adaptiveSlots) is(state adaptive.State) bool {
	return a.rule != nil && a.rule.State() == state
}

func (a *adaptiveSlots) patience() time.Duration {
	if a.rule == nil {
		return 0
	}
	return a.rule.Patience()
}

// refused notes a request that was turned away for want of a slot.
func (a *adaptiveSlots) refused(w *Waiter, now limit.Instant) {
	if a.rule != nil {
		a.rule.Refused(&w.flight, now)
	}
}

// review lets the rule look over the requests in flight, and reports it when it starts or stops acting.
func (a *adaptiveSlots) review(now limit.Instant) {
	var waiting, slowWaiting int
	for _, sub := range a.queue.occupied {
		if sized, ok := sub.blocker.(sizedSlots); ok && sized.size == adaptive.Slow {
			slowWaiting += sub.waiting
		} else if ok || sub.blocker == a {
			waiting += sub.waiting
		}
	}
	a.rule.Review(waiting, slowWaiting, now)
	if acting := a.rule.Acting(); acting != a.acting {
		a.acting = acting
		event := Event{Scope: a.queue.state.scope, Limit: LimitAdaptive, Start: now.Time(), Why: a.rule.Why(), Change: LimitOpened}
		if acting {
			event.Change = LimitActing
		}
		a.queue.core.scheduler.Schedule(now, func(limit.Instant) { a.queue.core.onEvent(event) })
	}
}

func (a *adaptiveSlots) readyAt(now limit.Instant) limit.Instant {
	return a.readyFor(adaptive.Ordinary, now)
}

func (a *adaptiveSlots) readyFor(size adaptive.Size, now limit.Instant) limit.Instant {
	if a.rule == nil {
		return now
	}
	if a.review(now); a.rule.HasRoom(size) {
		return now
	}
	// Slots also come free with no release, as when a request turns out to be a long poll, so the queue is woken to ask again.
	a.queue.group.Load().wakeBy(now.Add(5 * adaptive.ReviewGap))
	return limit.Never
}

func (a *adaptiveSlots) take(w *Waiter, now limit.Instant) {
	if a.rule != nil {
		a.rule.Start(&w.flight, now)
	}
}

func (a *adaptiveSlots) name() string { return LimitAdaptive }

// sizedSlots is the adaptive limit as requests of other sizes than the ordinary meet it.
type sizedSlots struct {
	*adaptiveSlots
	size adaptive.Size
}

func (s sizedSlots) readyAt(now limit.Instant) limit.Instant { return s.readyFor(s.size, now) }

// arrive introduces a request to the rule, and returns the subqueue in which it is to wait.
func (a *adaptiveSlots) arrive(w *Waiter, sub *subqueue, now limit.Instant) *subqueue {
	if a.rule == nil || !w.hasShape {
		return sub
	}
	favoured := w.tier == uint8(client.Known) || w.tier == restOfPageTier
	return a.subqueueFor(a.rule.Arrive(&w.flight, w.shape, w.key.Hash(0), favoured, now), sub)
}

// reconsider returns the subqueue in which a waiter now belongs, since the rule may have learned better of its kind.
func (a *adaptiveSlots) reconsider(w *Waiter, now limit.Instant) *subqueue {
	if a.rule == nil || !w.hasShape {
		return w.sub
	}
	return a.subqueueFor(a.rule.Reconsider(&w.flight, now), cmp.Or(w.sub.unsized, w.sub))
}

func (a *adaptiveSlots) subqueueFor(size adaptive.Size, sub *subqueue) *subqueue {
	if size == adaptive.Ordinary {
		return sub
	}
	if sub.bySize[size] == nil {
		sized := &subqueue{queue: sub.queue, constraints: slices.Clone(sub.constraints), unsized: sub}
		sized.constraints[slices.Index(sub.constraints, constraint(a))] = sizedSlots{a, size}
		sub.bySize[size] = sized
	}
	return sub.bySize[size]
}

// adaptiveUse is what the adaptive limit notes of one request.
type adaptiveUse struct {
	// hasShape is false for all that the limit leaves out: connections, and long_lived routes.
	hasShape bool
	shape    adaptive.Shape
	flight   adaptive.Flight
}
