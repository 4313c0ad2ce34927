package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"spillway/internal/admission/adaptive"
	"spillway/internal/admission/client"
	"spillway/internal/admission/limit"
	"spillway/internal/config"
)

// Status is the use of every limit at one moment.
type Status struct {
	// Scopes holds the process, then the listeners, then the pools, each by name.
	Scopes    []ScopeStatus
	Throttles []ThrottleStatus
	// Rules are in the config's order.
	Rules []RuleStatus
}

// ScopeStatus is the process, a listener or a pool.
type ScopeStatus struct {
	Scope   Scope
	Profile string
	Axes    [8]AxisStatus
	Queue   QueueStatus
	// AdaptiveLimit is 0 where there is none; AdaptiveUse is what counts against it.
	AdaptiveLimit, AdaptiveUse int
	// AdaptiveState is how far it has stepped in, and AdaptiveWhy says why.
	AdaptiveState   adaptive.State
	AdaptiveWhy     string
	TypicalResponse time.Duration
	// Overload is the limit behind the overload in progress, if there is one.
	Overload string
	Refusals []RefusalCount
}

// AxisStatus sets use against a limit, of which 0 is off. The use of a rate is
// that of the last whole second; of max_buffer_size, the most KiB that one
// connection held lately; of max_retries, the retries in flight.
type AxisStatus struct {
	Name       string
	Limit, Use int
}

// QueueStatus is what waits at a scope. The rest of a page counts as client.Known, and prefetches and connections as client.New.
type QueueStatus struct {
	Waiting [client.NumClasses]int
	Depth   int
	Timeout time.Duration
}

// RefusalCount is the refusals of one kind since the start.
type RefusalCount struct {
	Reason, Limit string
	Count         uint64
}

// ThrottleStatus is one throttle that the queueway enforces or observes.
type ThrottleStatus struct {
	Name string
	config.Throttle
	// Clients is how many it remembers. Used (in the last period) and Running are for an enforced `per: all`.
	Clients, Used, Running int
	// Refusals counts those it made, or in observe mode would have.
	Refusals uint64
}

// Status reads every counter.
func (r *Rules) Status(now limit.Instant) Status {
	status := Status{Scopes: []ScopeStatus{r.Process.state.status(now)}}
	for _, name := range slices.Sorted(maps.Keys(r.listeners)) {
		status.Scopes = append(status.Scopes, r.listeners[name].Limiter.state.status(now))
	}
	for _, name := range slices.Sorted(maps.Keys(r.pools)) {
		status.Scopes = append(status.Scopes, r.pools[name].state.status(now))
	}
	// Retries are made by pools, so the levels above them show the total.
	var retries int
	for _, limiter := range r.pools {
		retries += int(limiter.state.retries.Load())
	}
	for i := range 1 + len(r.listeners) {
		status.Scopes[i].Axes[retriesAxis].Use = retries
	}
	for i := range status.Scopes {
		status.Scopes[i].Axes[retriesAxis].Limit = r.retries(status.Scopes[i].Scope)
	}
	for _, name := range slices.Sorted(maps.Keys(r.throttles)) {
		status.Throttles = append(status.Throttles, r.throttles[name].status(r, now))
	}
	for i, settings := range r.Config.Rules {
		status.Rules = append(status.Rules, RuleStatus{settings, r.ruleStates[i].matches.Load()})
	}
	return status
}

const retriesAxis = 7

func (r *Rules) retries(scope Scope) int {
	switch scope.Level {
	case LevelPool:
		return r.Config.Retries(scope.Name, config.MainListener)
	case LevelListener:
		return r.Config.Retries("", scope.Name)
	}
	return r.Config.Retries("", "")
}

func (state *scopeState) status(now limit.Instant) ScopeStatus {
	rate := func(axis *rateLimit) AxisStatus { return AxisStatus{axis.axis, axis.rate, axis.meter.PerSecond(now)} }
	held := func(axis *concurrencyLimit) AxisStatus { return AxisStatus{axis.axis, axis.limit, axis.used} }
	refusals := map[refusalKind]uint64{}

	group := state.queue.lock()
	s := ScopeStatus{
		Scope:           state.scope,
		Profile:         state.profileName,
		Queue:           QueueStatus{Depth: state.queue.settings.Depth, Timeout: state.queue.timeout()},
		TypicalResponse: state.queue.order.typical.mean,
	}
	if state.adaptive.rule != nil {
		state.adaptive.review(now)
		s.AdaptiveLimit, s.AdaptiveUse = state.adaptive.rule.Limit(), state.adaptive.rule.InFlight()
		s.AdaptiveState, s.AdaptiveWhy = state.adaptive.rule.State(), state.adaptive.rule.Why()
	}
	conns, sessRate, sessPace := held(&state.conns), rate(&state.sessRate), rate(&state.sessPace)
	buffer := AxisStatus{AxisMaxBufferSize, state.profile.MaxBufferSize, (state.buffered.Value(now) + 1023) / 1024}
	state.queue.addStatus(&s, refusals)
	group.unlock()

	group = state.dials.lock()
	s.Axes = [8]AxisStatus{
		conns, rate(&state.connRate), sessRate, sessPace, held(&state.tlsConns), rate(&state.tlsRate), buffer,
		retriesAxis: {Name: AxisMaxRetries, Use: int(state.retries.Load())},
	}
	if state.dials != state.queue {
		state.dials.addStatus(&s, refusals)
	}
	group.unlock()

	for kind, count := range refusals {
		s.Refusals = append(s.Refusals, RefusalCount{kind.reason, kind.limit, count})
	}
	slices.SortFunc(s.Refusals, func(a, b RefusalCount) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Limit, b.Limit))
	})
	return s
}

func (q *fairQueue) addStatus(s *ScopeStatus, refusals map[refusalKind]uint64) {
	for class := range s.Queue.Waiting {
		s.Queue.Waiting[class] += q.waiting[class]
	}
	s.Queue.Waiting[client.Known] += q.waiting[restOfPageTier]
	s.Queue.Waiting[client.New] += q.waiting[prefetchTier]
	s.Overload = cmp.Or(s.Overload, q.overload.limit)
	for kind, count := range q.refusals {
		refusals[kind] += count
	}
}

func (t *throttle) status(r *Rules, now limit.Instant) ThrottleStatus {
	s := ThrottleStatus{
		Name: t.name, Throttle: t.Throttle,
		Clients: t.state.clients.accounts.Len(), Refusals: t.state.refusals.Load(),
	}
	r.core.mu.Lock()
	defer r.core.mu.Unlock()
	if shared := &t.state.shared; t.queues() && shared.homeQueue != nil {
		defer shared.homeQueue.lock().unlock()
		s.Used, s.Running = shared.budget.Used(shared.rate, now), shared.running
	}
	return s
}
