package sitesim

import (
	"math"
	"math/rand/v2"
)

// FloodLength is how long a flood lasts.
const FloodLength = 120.0

// Flooded draws a site whose API is flooded at 1.5 to 20 times its capacity, with calls that the gateway has never seen.
// They can pass for long polls. The flood comes at once, or after 30 s of health checks or of a few pages, which go on.
func Flooded(seed uint64) *Site {
	random := rand.New(rand.NewPCG(seed, 9))
	site := &Site{Model: Model(random.IntN(3)), Size: int(logUniform(random, 2, 16)), Length: 30 + FloodLength}
	work, spread, times := logUniform(random, 0.08, 0.4), 0.8*random.Float64(), logUniform(random, 1.5, 20)
	send := func(rate, from float64, r Request) {
		site.Add(random, rate, from, site.Length, func() *Request {
			next := r
			next.Client, next.Work = random.Uint32(), r.Work*math.Exp(spread*random.NormFloat64()-spread*spread/2)
			return &next
		})
	}
	switch random.IntN(3) {
	case 0:
		site.Length = FloodLength
	case 1:
		send(0.3, 0, Request{Path: "/healthz", Work: 0.002})
	case 2:
		send(logUniform(random, 0.1, 3), 0, Request{Path: "/items/1", Page: true, Work: 0.05})
	}
	send(times*float64(site.Size)/work, site.Length-FloodLength, Request{Path: "/api/search", Work: work})
	return site
}
