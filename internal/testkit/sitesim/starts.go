package sitesim

import (
	"math"
	"math/rand/v2"
)

const startLength = 200.0

// StartMix is a sort of traffic, at an origin with no limit of its own.
type StartMix struct {
	Name string
	add  func(s start)
}

// Site draws the traffic's rates and times.
func (m StartMix) Site(seed uint64) *Site {
	s := start{&Site{Model: Unlimited, Size: 1, Length: startLength}, rand.New(rand.NewPCG(seed, 5))}
	m.add(s)
	return s.Site
}

type start struct {
	*Site
	random *rand.Rand
}

// StartMixes are the traffic that a gateway can find hard to tell from an overload, when it has never seen it before.
var StartMixes = []StartMix{
	{"Slow pages", func(s start) { s.send(0, s.slow("/items/1", true)) }},
	{"Slow calls", func(s start) { s.send(0, s.slow("/api/chat", false)) }},
	{"Slow files", func(s start) { s.send(0, s.slow("/bundles/a.js", false)) }},
	{"Long polls", func(s start) { s.send(0, s.poll()) }},
	{"Long polls and slow pages", func(s start) { s.send(0, s.poll()); s.send(0, s.slow("/items/1", true)) }},
	{"Long polls and a page every few seconds", func(s start) { s.send(0, s.poll()); s.trickle("/items/1", true, 0.1) }},
	{"Slow pages after 30 s of health checks", func(s start) { s.trickle("/healthz", false, 0.002); s.send(30, s.slow("/items/1", true)) }},
	{"Slow calls after 30 s of health checks", func(s start) { s.trickle("/healthz", false, 0.002); s.send(30, s.slow("/api/chat", false)) }},
	{"Slow calls after 30 s of a page every few seconds", func(s start) { s.trickle("/items/1", true, 0.1); s.send(30, s.slow("/api/chat", false)) }},
	{"Long polls after 30 s of a page every few seconds", func(s start) { s.trickle("/items/1", true, 0.1); s.send(30, s.poll()) }},
	{"Pages of 5 to 10 s", func(s start) { s.send(0, s.like("/items/1", true, logUniform(s.random, 5, 10))) }},
	{"Pages that turn slower and busier", func(s start) { s.worsen("/items/1", true) }},
	{"Calls that turn slower and busier", func(s start) { s.worsen("/api/chat", false) }},
	{"Calls that turn slower and busier, beside pages", func(s start) { s.worsen("/api/chat", false); s.send(0, s.like("/items/1", true, 0.1)) }},
}

func (s start) send(from float64, next func() *Request) {
	s.Add(s.random, logUniform(s.random, 1, 50), from, startLength, next)
}

func (s start) trickle(path string, page bool, work float64) {
	s.Add(s.random, logUniform(s.random, 0.1, 1), 0, startLength, func() *Request {
		return &Request{Client: s.random.Uint32(), Path: path, Page: page, Work: work}
	})
}

// worsen has a quick path take 5 to 40 times as long from 30 s on, with up to 10 times the traffic.
func (s start) worsen(path string, page bool) {
	rate, work := logUniform(s.random, 1, 10), logUniform(s.random, 0.05, 0.2)
	s.Add(s.random, rate, 0, 30, s.like(path, page, work))
	s.Add(s.random, rate*logUniform(s.random, 1, 10), 30, startLength, s.like(path, page, work*logUniform(s.random, 5, 40)))
}

func (s start) slow(path string, page bool) func() *Request {
	return s.like(path, page, logUniform(s.random, 0.7, 4))
}

// like returns requests whose work varies about a median.
func (s start) like(path string, page bool, work float64) func() *Request {
	spread := 0.5 * s.random.Float64()
	return func() *Request {
		return &Request{Client: s.random.Uint32(), Path: path, Page: page, Work: work * math.Exp(spread*s.random.NormFloat64())}
	}
}

// poll is answered early by an event half the time.
func (s start) poll() func() *Request {
	longest := logUniform(s.random, 5, 30)
	return func() *Request {
		return &Request{Client: s.random.Uint32(), Path: "/poll", Outside: true, Idle: longest * min(2*s.random.Float64(), 1)}
	}
}
