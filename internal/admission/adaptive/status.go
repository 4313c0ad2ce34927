package adaptive

import "fmt"

// Acting reports whether the origin has been found saturated, and not merely suspected of it.
func (l *Limiter) Acting() bool { return l.state == Limiting || l.shedding.limit > 0 }

// Why says in a sentence or two why the limit is where it is.
func (l *Limiter) Why() string {
	switch {
	case l.shedding.limit > 0 && l.shedding.limit == l.Limit():
		return fmt.Sprintf("The origin answers with errors at once when it has more than about %d requests.", l.shedding.limit)
	case l.state == Open:
		return "The origin is answering in its usual time, so nothing is held back."
	case l.state == Holding && l.Silent(l.reviewed):
		return fmt.Sprintf("The origin has stopped answering, so it is sent no more than %d requests at once.", l.Limit())
	case l.state == Holding:
		return fmt.Sprintf("%d requests were overdue, so the origin is sent no more than %d at once until that passes or proves to be an overload.", l.hold.overdue, l.Limit())
	}
	if slow := l.slow.unproven.count + l.slow.proven; slow > 1 {
		return fmt.Sprintf("%s It also has %d slow requests, such as long polls or exports, which are not counted.", l.whyLimiting(), slow)
	}
	return l.whyLimiting()
}

func (l *Limiter) whyLimiting() string {
	switch s := &l.search; {
	case l.draining() && l.answers.stretch.mean < onTime:
		// The latest answers are from before the backlog, or its time was learned as the usual.
		return fmt.Sprintf("The origin seems saturated: requests keep waiting, and it has a backlog of %d, which is draining.", l.flights.count)
	case l.draining():
		return fmt.Sprintf("The origin is saturated: requests keep waiting, and its answers take %.1f times their usual time. Its backlog of %d is draining.", l.answers.stretch.mean, l.flights.count)
	case s.doubted:
		return "The origin may only have become slower: it answers few requests at once no sooner than many. The limit is being doubled until nothing waits."
	case !s.settled:
		return "The origin is saturated. Its capacity is being measured, from few requests at once upward."
	default:
		return fmt.Sprintf("The origin is saturated: past about %.0f at once, requests only wait for each other. Its answers now take %.1f times their usual time.", s.knee, s.stretch)
	}
}
