package admission

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"spillway/internal/admission/client"
	"spillway/internal/admission/limit"
	"spillway/internal/admission/visit"
)

const (
	// networkWeight is how much a network's use counts, beside a client's own.
	networkWeight = 1.0 / 4
	// untimedCost stands in for a response time where there is none: on a
	// listener, and on a pool before its first answer.
	untimedCost = 100 * time.Millisecond
	// typicalSmoothing is how many responses a typical time averages over.
	typicalSmoothing = 32
	// filesPerPage is how many static files are expected to cost as much as a page.
	filesPerPage = 16
	// creditPages is the origin time that a page earns for its files, fetches and clicks, in typical pages.
	// It also bounds what a crawl gains by passing further pages off as the fetches of one.
	creditPages = 4
)

// costs keeps account of origin time at one queue: what requests typically take, and what each client has used lately.
type costs struct {
	typical, navigations, fetches movingMean
	byClass                       [client.NumClasses]movingMean
	// page is the cost of a typical page. It is read without the queue's lock.
	page              atomic.Int64
	clients, networks limit.Usage
}

type movingMean struct {
	mean    time.Duration
	samples int64
}

func (m *movingMean) add(sample time.Duration) {
	m.samples = min(m.samples+1, typicalSmoothing)
	m.mean += (sample - m.mean) / time.Duration(m.samples)
}

// observe takes in the time to a response's head.
func (c *costs) observe(responseTime time.Duration) {
	if c.typical.add(responseTime); c.navigations.samples+c.fetches.samples == 0 {
		c.page.Store(int64(c.typical.mean))
	}
}

// pageCost is the origin time of a typical page, or of a typical fetch or call if that is more.
func (c *costs) pageCost() time.Duration { return cmp.Or(time.Duration(c.page.Load()), untimedCost) }

// grantCost is the origin time that a class's requests typically take. Classes share time and not
// requests, or a crawl of slow pages would fill the origin with its small share of the turns.
func (c *costs) grantCost(class int) time.Duration {
	return cmp.Or(c.byClass[class].mean, c.pageCost())
}

// chargeEstimate charges w's client what such a request typically costs, and returns the client's earlier use, in pages.
func (c *costs) chargeEstimate(w *Waiter, now limit.Instant) (pagesUsed float64) {
	page := c.pageCost()
	switch {
	case w.static:
		w.estimatedCost = page / filesPerPage
	case w.visit == nil, w.visit.Kind == visit.Navigation:
		w.estimatedCost = page
	default:
		w.estimatedCost = page / 2
	}
	own, network := c.charge(w, w.estimatedCost, now)
	earlier := max(own+network*networkWeight-w.estimatedCost.Seconds()*(1+networkWeight), 0)
	// Rounding errors must not reorder clients that have used nothing.
	const steps = 1 << 10
	return math.Floor(earlier/page.Seconds()*steps) / steps
}

// correctCost replaces the estimate with the origin time that w really used, which is 0 if it got no slot.
func (c *costs) correctCost(w *Waiter, used time.Duration, now limit.Instant) {
	c.charge(w, used-w.estimatedCost, now)
	if w.onCredit {
		w.queue.core.visits.Correct(w.key, used-w.estimatedCost)
	}
	if used > 0 && w.tier < client.NumClasses {
		c.byClass[w.tier].add(used)
	}
	if used == 0 || w.visit == nil || w.static || w.visit.Kind == visit.File {
		return
	}
	if w.visit.Kind == visit.Navigation {
		c.navigations.add(used)
	} else {
		c.fetches.add(used)
	}
	// A single-page app's HTML costs next to nothing. Its work is in the fetches.
	c.page.Store(int64(max(c.navigations.mean, c.fetches.mean)))
}

func (c *costs) charge(w *Waiter, amount time.Duration, now limit.Instant) (own, network float64) {
	return c.clients.Add(w.key.Hash(0), amount.Seconds(), now),
		c.networks.Add(w.key.Network().Hash(0), amount.Seconds(), now)
}
