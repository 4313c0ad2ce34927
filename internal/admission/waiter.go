package admission

import (
	"time"

	"spillway/internal/admission/client"
	"spillway/internal/admission/limit"
	"spillway/internal/admission/visit"
)

// Waiter is one turn at a queue. Its caller owns it, and may use it again once it is decided.
type Waiter struct {
	// Refusal is set when the verdict is Refused.
	Refusal Refusal
	// OnDecided, if set, is called through the scheduler when a queued waiter is
	// decided, in place of Ready. It is for callers in simulated time.
	OnDecided func(now limit.Instant)

	key client.Key
	// visit is nil for a connection, and for an inference call.
	visit *visit.Request
	// class is where the rest of a page waits once its credit has run out.
	class    client.Class
	tier     uint8
	patience patience
	// earnedClass says that the class is known only by evidence, which heavy use outweighs.
	earnedClass bool
	// static says that the path is a file's, and starving that the waiter is ranked by its refusals alone.
	static, starving bool

	// queue is where it waits or waited. Its subqueue there may change.
	queue *fairQueue

	// Guarded by the queue's lock while queued.
	verdict          Verdict
	sub              *subqueue
	entry            limit.Entry[*Waiter]
	older, newer     *Waiter
	arrived, decided limit.Instant
	estimatedCost    time.Duration
	// onCredit says that the slot was paid for from the credit of a page.
	onCredit bool
	adaptiveUse
	ready chan struct{}
}

// Ready receives once, when a Queued waiter is decided.
func (w *Waiter) Ready() <-chan struct{} { return w.ready }

// Verdict returns the decision. Do not call it while the waiter is queued.
func (w *Waiter) Verdict() Verdict { return w.verdict }

// Waited returns how long the decision took. Do not call it while the waiter is queued.
func (w *Waiter) Waited() time.Duration { return w.decided.Sub(w.arrived) }

// Abandon leaves the queue. If the waiter was decided first it returns that
// verdict, and what was Admitted must still be released.
func (w *Waiter) Abandon(now limit.Instant) Verdict {
	defer w.queue.lock().unlock()
	if w.verdict == Queued {
		w.queue.dequeue(w, now)
		w.queue.order.correctCost(w, 0, now)
		w.verdict, w.decided = Abandoned, now
	}
	select {
	case <-w.ready:
	default:
	}
	return w.verdict
}

// Wait blocks, on the real clock, until a Queued waiter is decided or gone is closed.
func (w *Waiter) Wait(gone <-chan struct{}) Verdict {
	select {
	case <-w.ready:
		return w.verdict
	case <-gone:
		return w.Abandon(limit.Now())
	}
}

func (w *Waiter) notify(scheduler limit.Scheduler, now limit.Instant) {
	if w.OnDecided != nil {
		scheduler.Schedule(now, w.OnDecided)
		return
	}
	w.ready <- struct{}{}
}
