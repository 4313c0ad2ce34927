package admission

import (
	"math"
	"slices"
	"sync/atomic"

	"spillway/internal/admission/adaptive"
	"spillway/internal/admission/limit"
	"spillway/internal/admission/visit"
	"spillway/internal/config"
)

// subqueue holds the waiters that need the same things. Keeping them apart lets a
// static file pass a page that waits on a throttle for pages. A queue has as many
// subqueues as its config has sets of constraints, whatever the traffic.
type subqueue struct {
	queue       *fairQueue
	constraints []constraint
	// bySize has those that the adaptive limit expects to be other than ordinary. Each is made for its first waiter, and points back by unsized.
	bySize  [adaptive.NumSizes]*subqueue
	unsized *subqueue

	tiers   [numTiers]limit.PriorityQueue[*Waiter]
	waiting int
	// blocker is the first constraint that could not be met, when last asked, and blockedUntil its answer.
	blocker      constraint
	blockedUntil limit.Instant
}

func (sub *subqueue) open(now limit.Instant) bool {
	for _, constraint := range sub.constraints {
		if ready := constraint.readyAt(now); ready > now {
			sub.blocker, sub.blockedUntil = constraint, ready
			return false
		}
	}
	return true
}

// blockingThrottle returns the throttle that holds the subqueue back, or nil.
func (sub *subqueue) blockingThrottle() *sharedThrottle {
	switch blocker := sub.blocker.(type) {
	case *sharedThrottle:
		return blocker
	case spareRate:
		return blocker.throttle
	}
	return nil
}

// fairQueue grants waiters at once when it can, and otherwise from a fair queue.
type fairQueue struct {
	state *scopeState
	core  *Core
	// adaptive is always off at a pool's dials, whose lock does not guard the pool's limit.
	adaptive *adaptiveSlots
	group    atomic.Pointer[lockGroup]
	// saturatedUntil is limit.Never while anything waits. It is read without the lock.
	saturatedUntil atomic.Int64
	// overloaded is set from the start of an overload to its end. It too is read without the lock.
	overloaded atomic.Bool

	// Guarded by the group's lock.
	settings config.Queue
	occupied []*subqueue
	arrived  [numPatiences]arrivalList
	waiting  [numTiers]int
	arrivals uint64
	order    order
	refusals map[refusalKind]uint64
	overload overload
}

func newFairQueue(state *scopeState, core *Core) *fairQueue {
	q := &fairQueue{state: state, core: core, adaptive: new(adaptiveSlots), refusals: map[refusalKind]uint64{}}
	q.group.Store(&lockGroup{scheduler: core.scheduler, queues: []*fairQueue{q}, due: limit.Never, alarm: limit.Never})
	return q
}

func (q *fairQueue) lock() *lockGroup {
	for {
		group := q.group.Load()
		group.mu.Lock()
		if q.group.Load() == group {
			return group
		}
		group.unlock()
	}
}

func (q *fairQueue) reconfigure(queue config.Queue, now limit.Instant, change func()) {
	group := q.lock()
	defer group.unlock()
	q.settings = queue
	q.order.weights = q.core.weights
	change()
	group.dispatch(now)
}

func (q *fairQueue) depth() (waiters int) {
	for _, waiting := range q.waiting {
		waiters += waiting
	}
	return waiters
}

func (q *fairQueue) acquire(w *Waiter, sub *subqueue, now limit.Instant) Verdict {
	group := q.lock()
	defer group.unlock()
	now = group.monotonic(now)
	// When the alarm is late, those who waited still go before this arrival.
	if now >= group.due {
		group.dispatch(now)
	}
	sub = q.adaptive.arrive(w, sub, now)
	w.queue, w.sub, w.arrived, w.decided = q, sub, now, now
	q.order.arrive(w, now)
	switch {
	case sub.open(now):
		// While nothing waits, no credit is needed.
		if w.tier == restOfPageTier && !w.visit.Calm {
			q.spendCredit(w)
		}
		q.grant(w, now)
	case q.settings.Depth == 0, w.tier == prefetchTier && !q.prefetchMayWait(sub):
		q.refuse(w, "", now)
	default:
		w.verdict = Queued
		q.enqueue(w)
		if q.depth() > q.settings.Depth {
			last := q.order.last(q.occupied)
			q.dequeue(last, now)
			q.refuse(last, ReasonQueueFull, now)
			if last != w {
				last.notify(group.scheduler, now)
			}
		}
		group.wakeBy(q.nextDue())
	}
	return w.verdict
}

// prefetchMayWait is true only when a slot should soon be free. A prefetch that waits
// holds one of a browser's six connections, which the page itself may need.
func (q *fairQueue) prefetchMayWait(sub *subqueue) bool {
	return sub.blockingThrottle() == nil && q.overload.refused == 0
}

// spendCredit pays for the rest of a page, and reports false if the page's credit has run out.
func (q *fairQueue) spendCredit(w *Waiter) bool {
	w.onCredit = q.core.visits.Spend(w.key, w.estimatedCost)
	return w.onCredit
}

func (q *fairQueue) grant(w *Waiter, now limit.Instant) {
	for _, constraint := range w.sub.constraints {
		constraint.take(w, now)
	}
	w.verdict, w.decided = Admitted, now
}

// grantNext deals with the first in line among the open subqueues, and reports whether there was one.
func (q *fairQueue) grantNext(now limit.Instant) bool {
	var heads [numTiers]*Waiter
	for _, sub := range q.occupied {
		open := sub.open(now)
		for tier := range sub.tiers {
			first := sub.tiers[tier].First()
			if first == nil {
				continue
			}
			if belongs := q.adaptive.reconsider(first.Value, now); belongs != sub {
				q.leaveSubqueue(first.Value)
				q.joinSubqueue(first.Value, belongs)
				return true
			}
			if open && (heads[tier] == nil || first.Before(&heads[tier].entry)) {
				heads[tier] = first.Value
			}
		}
	}
	w := q.order.next(heads)
	if w == nil {
		return false
	}
	// Credit is checked now and not only on arrival, or one page would buy all the requests that can be sent at once.
	if w.tier == restOfPageTier && !q.spendCredit(w) {
		w.sub.tiers[w.tier].Remove(&w.entry)
		q.waiting[w.tier]--
		w.tier = uint8(w.class)
		w.sub.tiers[w.tier].Add(&w.entry)
		q.waiting[w.tier]++
		return true
	}
	q.dequeue(w, now)
	q.grant(w, now)
	w.notify(q.core.scheduler, now)
	return true
}

func (q *fairQueue) enqueue(w *Waiter) {
	q.arrivals++
	w.entry.Value, w.entry.Order = w, q.arrivals
	// In an overload most pages will be refused whatever the order. Among equals the newest goes
	// first, since the oldest would be served just as its visitor gives up.
	if q.overload.refused > 0 && q.settings.Timeout == 0 && w.visit != nil && w.visit.Kind == visit.Navigation {
		w.entry.Order = math.MaxUint64 - q.arrivals
	}
	q.joinSubqueue(w, w.sub)
	q.arrived[w.patience].add(w)
	q.saturatedUntil.Store(int64(limit.Never))
	q.waiting[w.tier]++
	q.group.Load().waiting++
	if w.ready == nil && w.OnDecided == nil {
		w.ready = make(chan struct{}, 1)
	}
}

func (q *fairQueue) joinSubqueue(w *Waiter, sub *subqueue) {
	w.sub = sub
	sub.tiers[w.tier].Add(&w.entry)
	if sub.waiting++; sub.waiting == 1 {
		q.occupied = append(q.occupied, sub)
	}
}

func (q *fairQueue) leaveSubqueue(w *Waiter) {
	w.sub.tiers[w.tier].Remove(&w.entry)
	if w.sub.waiting--; w.sub.waiting == 0 {
		q.occupied = slices.DeleteFunc(q.occupied, func(sub *subqueue) bool { return sub == w.sub })
	}
}

func (q *fairQueue) dequeue(w *Waiter, now limit.Instant) {
	q.leaveSubqueue(w)
	q.arrived[w.patience].remove(w)
	q.waiting[w.tier]--
	q.group.Load().waiting--
	if len(q.occupied) == 0 {
		q.saturatedUntil.Store(int64(now))
	}
}

// saturated reports whether anything waits, or has just been refused. It takes no lock.
func (q *fairQueue) saturated(now limit.Instant) bool { return int64(now) < q.saturatedUntil.Load() }
