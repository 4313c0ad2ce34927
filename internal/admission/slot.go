package admission

import (
	"time"

	"spillway/internal/admission/adaptive"
	"spillway/internal/admission/limit"
)

// slotState is what a ticket has done with its slot at one pool.
type slotState struct {
	// requested is whether the ticket has been to the queue; the others, what it has given back since.
	requested, answered, slotFreed, sharedFreed bool
	// stream is Response.Stream, and bodyFollows says that only FreeSlot marks a whole response.
	stream, bodyFollows bool
	outcome             adaptive.Outcome
}

// Response is what the core learns from an origin's answer, or from its failure to answer.
type Response struct {
	// Status is the origin's, or the 502 or 504 that stands for its failure.
	Status int
	HTML   bool
	// Stream marks server-sent events and WebSockets, which leave the adaptive count here.
	Stream bool
	// Untimed says that the time taken may have been the client's doing, as in a long upload.
	Untimed bool
}

// Acquire asks for the route's shared throttles and a slot of its pool.
func (t *Ticket) Acquire(now limit.Instant) Verdict {
	if t.Robots || t.Route.Redirect != "" {
		return Admitted
	}
	t.requested = true
	sub := t.subqueue()
	if t.hasShape = sub.queue.state.adaptive.on.Load() && !t.Route.LongLived; t.hasShape {
		t.shape, t.flight.Fetch = adaptive.ShapeOf(t.method, t.path, t.Page), t.fetch
	}
	return sub.queue.acquire(&t.Waiter, sub, now)
}

// MoveTo gives back the slot, and points the ticket at another upstream for a
// further Acquire. The client's own throttles are not charged again.
func (t *Ticket) MoveTo(upstream string, now limit.Instant) {
	t.release(true, now)
	t.Route = t.rules.upstreams[upstream]
	t.slotState, t.adaptiveUse = slotState{}, adaptiveUse{}
}

func (t *Ticket) granted() bool { return t.requested && t.verdict == Admitted }

// Responded reports the response's head.
func (t *Ticket) Responded(response Response, now limit.Instant) {
	if !t.granted() || t.answered || t.slotFreed {
		return
	}
	t.answered = true
	queue := t.queue
	group := queue.lock()
	if !t.Route.LongLived && !response.Untimed && !t.flight.Slow() {
		queue.order.observe(now.Sub(t.decided))
	}
	if t.outcome, t.stream = t.outcomeOf(response), response.Stream; t.stream {
		t.flight.End(t.outcome, now)
	}
	disguised := response.HTML && !t.Page
	for _, throttle := range t.Route.shared {
		if disguised && !throttle.counts(false) {
			throttle.state.shared.spend(t.key, now)
		}
	}
	group.dispatch(now)
	group.unlock()

	for _, owed := range t.uncounted {
		if disguised && owed.throttle.rate.Count > 0 {
			owed.throttle.chargeAfterwards(owed.account, now)
		}
	}
	t.Page = t.Page || disguised
}

func (t *Ticket) outcomeOf(response Response) adaptive.Outcome {
	failed := response.Status >= 500
	switch {
	// An upload whose waits were measured can be timed after all, unless it broke off.
	case response.Untimed && (failed || t.flight.Upload == nil):
		return adaptive.Untimed
	case failed:
		return adaptive.Failed
	}
	return adaptive.Answered
}

// WatchUpload names the waits for a request body that is streamed to the origin. Call it before Acquire.
func (t *Ticket) WatchUpload(waits *limit.ClientWait) { t.flight.Upload = waits }

// WatchDownload says that the response's body is still to come, and returns where to note the waits for
// the client. The origin's work then lasts until FreeSlot, and a response that breaks off is not timed.
func (t *Ticket) WatchDownload() *limit.ClientWait {
	t.bodyFollows = true
	return &t.flight.Download
}

// FreeSlot gives back the pool's slot once the origin has finished, though the
// client may still be reading.
func (t *Ticket) FreeSlot(now limit.Instant) { t.release(false, now) }

func (t *Ticket) release(shared bool, now limit.Instant) {
	if !t.granted() {
		return
	}
	t.served = true
	if shared && t.bodyFollows {
		t.outcome = adaptive.Untimed
	}
	shared = shared && !t.sharedFreed && len(t.Route.shared) > 0
	if t.slotFreed && !shared {
		return
	}
	queue := t.queue
	group := queue.lock()
	defer group.unlock()
	if !t.slotFreed {
		t.slotFreed = true
		queue.state.conns.used--
		queue.order.correctCost(&t.Waiter, t.originTime(now), now)
		t.flight.End(t.outcome, now)
	}
	if shared {
		t.sharedFreed = true
		for _, constraint := range t.sub.constraints {
			if throttle, ok := constraint.(*sharedThrottle); ok {
				throttle.running--
			}
		}
	}
	group.dispatch(now)
}

// originTime is the use to hold against the client. A long poll or an open socket mostly waits, so it
// counts as one ordinary response, as does whatever the adaptive limit has found to be as slow. A model's stream
// is work throughout.
func (t *Ticket) originTime(now limit.Instant) time.Duration {
	if t.Route.Index >= 0 && (t.Route.LongLived || t.stream || t.flight.Slow()) {
		return t.estimatedCost
	}
	return t.flight.OriginTime(t.decided, now)
}
