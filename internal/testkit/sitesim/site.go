// Package sitesim generates sites, each an origin and its traffic, and plays them through
// the gateway with and without the adaptive limit: in simulated time, or over real sockets.
package sitesim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Site is an origin, and all that is asked of it. Times are in seconds from the start.
type Site struct {
	Model Model
	// Size is the workers or processors, or the requests at once that would just keep an event loop busy.
	Size int
	// Sheds makes Workers answer 503 at once when none is free.
	Sheds  bool
	Pauses []Pause
	Change Change
	// Requests are in order of time.
	Requests []*Request
	Length   float64
	// Measured are the stretches in which an overloaded site is judged.
	Measured [][2]float64
	// Profile is the keys of the simulated pool's profile, as YAML on one line.
	Profile string
	// Traits name what the site was given, for a report.
	Traits []string
}

// Pause is a time during which the origin does nothing.
type Pause struct{ At, Length float64 }

// Change gives the origin another Size, or multiplies the Cost of all work. Zero changes nothing.
type Change struct {
	At, Cost float64
	Size     int
}

// Request is one request, and what it will cost.
type Request struct {
	At     float64
	Client uint32
	// Visitor marks a person, as against a crawler.
	Visitor bool
	// Method is GET if empty.
	Method string
	Path   string
	Page   bool
	Status int
	// Work is its time at an origin with room, and Idle a wait there afterwards that costs nothing.
	Work, Idle float64
	// Upload and Download are how long its client takes to send and to read.
	Upload, Download float64
	// HeadFirst flushes the head before the work. Outside is served in front of the app, and never queues.
	HeadFirst, Outside bool
	// Then are asked for once it has arrived, six at a time.
	Then []*Request
}

func (s *Site) String() string { return fmt.Sprint(s.Model, " ", s.Size, " ", s.Traits) }

// Add sends what next returns at random times, rate a second on average.
func (s *Site) Add(random *rand.Rand, rate, from, to float64, next func() *Request) {
	for at := from + random.ExpFloat64()/rate; at < to; at += random.ExpFloat64() / rate {
		r := next()
		r.At, r.Status = at, cmp.Or(r.Status, 200)
		s.Requests = append(s.Requests, r)
	}
	slices.SortStableFunc(s.Requests, func(a, b *Request) int { return cmp.Compare(a.At, b.At) })
}

// generator draws one site.
type generator struct {
	*rand.Rand
	*Site
	// page is the mean work of a page, spread the deviation of its logarithm, and sections the cost of each part of the site.
	page, spread       float64
	sections           []float64
	files              int
	slugs              bool
	headFirst, outside bool
}

const fileWork = 0.002

func newGenerator(seed uint64, models int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 11)), Site: &Site{}}
	g.Model, g.Size = Model(g.IntN(models)), int(math.Round(g.between(2, 64)))
	g.page, g.spread, g.files = g.between(0.04, 0.4), 0.8*g.Float64(), g.IntN(21)
	if g.Model == EventLoop {
		g.Size = (g.Size + 1) / 2
	}
	// Above about 400 pages a second there is only more of the same to simulate.
	g.page = max(g.page, float64(g.Size)/400)
	var sum float64
	for range 1 + g.IntN(4) {
		g.sections = append(g.sections, g.between(1, 4))
		sum += g.sections[len(g.sections)-1]
	}
	for i := range g.sections {
		g.sections[i] *= float64(len(g.sections)) / sum
	}
	g.Traits = append(g.Traits, fmt.Sprintf("%.0fms±%.1f files=%d", g.page*1000, g.spread, g.files))
	g.slugs, g.headFirst, g.outside = g.has("slugs", 0.15), g.has("head-first", 0.3), g.has("files-outside", 0.3)
	return g
}

func (g *generator) between(low, high float64) float64 { return logUniform(g.Rand, low, high) }

// logUniform draws evenly on a logarithmic scale.
func logUniform(random *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, random.Float64())
}

func (g *generator) has(trait string, chance float64) bool {
	if g.Float64() >= chance {
		return false
	}
	g.Traits = append(g.Traits, trait)
	return true
}

func (g *generator) around(mean float64) float64 {
	return mean * math.Exp(g.spread*g.NormFloat64()-g.spread*g.spread/2)
}

func (g *generator) crawled() *Request {
	section := g.IntN(len(g.sections))
	path := fmt.Sprintf("/%c/%d", 'a'+section, g.IntN(1e6))
	if g.slugs {
		// Nothing in such a path tells what it costs.
		word := []byte("/.....")
		for i := range word[1:] {
			word[1+i] = byte('a' + g.IntN(26))
		}
		path = string(word)
	}
	return &Request{Client: g.Uint32(), Path: path, Page: true, Status: 200, Work: g.around(g.page * g.sections[section]), HeadFirst: g.headFirst}
}

// visit is a page with its files and a fetch.
func (g *generator) visit() *Request {
	page := g.crawled()
	page.Visitor = true
	part := Request{Client: page.Client, Visitor: true, Status: 200}
	for i := range g.files {
		file := part
		file.Path, file.Work, file.Outside = fmt.Sprintf("/static/%d.js", i), g.around(fileWork), g.outside
		page.Then = append(page.Then, &file)
	}
	part.Path, part.Work = "/api/cart", g.around(g.page/6)
	page.Then = append(page.Then, &part)
	return page
}

// visitsFor returns the visits a second that use this share of the capacity.
func (g *generator) visitsFor(share float64) float64 {
	return share * float64(g.Size) / (g.page*7/6 + float64(g.files)*fileWork)
}

// addOddities adds, by chance, each of the requests that are not pages. visits is the pages a second.
// It returns the share of the capacity that they use.
func (g *generator) addOddities(visits, chance, from float64) (share float64) {
	add := func(trait string, rate float64, r Request, vary func(*Request)) {
		if !g.has(trait, chance) {
			return
		}
		g.Add(g.Rand, rate, from, g.Length, func() *Request {
			next := r
			next.Client, next.Visitor = g.Uint32(), true
			vary(&next)
			return &next
		})
		share += rate * r.Work / float64(g.Size)
	}
	report, poll, stream := g.between(1, 8), g.between(5, 30), g.between(1, 20)
	if g.Size >= 8 {
		add("reports", 0.08*float64(g.Size)/report, Request{Path: "/report", Work: report}, func(r *Request) { r.Work = g.around(report) })
	}
	add("polls", visits*g.between(0.05, 0.5), Request{Path: "/poll", Outside: true}, func(r *Request) { r.Idle = min(2*poll*g.Float64(), poll) })
	add("streams", visits*g.between(0.02, 0.3), Request{Path: "/feed", Outside: true, HeadFirst: true}, func(r *Request) { r.Idle = g.around(stream) })
	add("downloads", g.between(0.2, 3), Request{Path: "/files/big.zip", Work: fileWork}, func(r *Request) { r.Download = g.between(1, 20) })
	add("uploads", g.between(0.2, 3), Request{Path: "/upload", Work: fileWork}, func(r *Request) { r.Upload = g.between(1, 20) })
	add("failing-path", visits*g.between(0.05, 1), Request{Path: "/broken", Status: 503, Work: 0.001, Outside: true}, func(*Request) {})
	return share
}

// Calm draws a site that stays under 70% of its capacity, but for bursts and pauses. Its gateway starts cold, under full traffic.
func Calm(seed uint64, length float64) *Site {
	g := newGenerator(seed, 4)
	g.Length = length
	load, moment := 0.1+0.6*g.Float64(), func() float64 { return length * (0.2 + 0.6*g.Float64()) }
	g.Traits = append(g.Traits, fmt.Sprintf("load=%.2f", load))
	if g.has("deploy", 0.3) {
		g.Change = Change{At: moment(), Cost: g.between(0.5, 3)}
		g.Pauses = []Pause{{g.Change.At, g.between(0.5, 4)}}
	} else if g.has("slow-database", 0.2) {
		g.Change = Change{At: moment(), Cost: g.between(2, 5)}
	} else if g.has("gc", 0.5) {
		pause := g.between(0.05, 0.5)
		for at := 3.0; at < length; at += g.between(4, 15) {
			g.Pauses = append(g.Pauses, Pause{at, pause})
		}
	}
	if g.Model != Unlimited {
		load /= max(g.Change.Cost, 1)
	}
	load = max(load-g.addOddities(g.visitsFor(load), 0.35, 0), load/4)
	g.Add(g.Rand, g.visitsFor(load), 0, length, g.visit)
	if g.has("burst", 0.4) {
		// As much as the origin could do in up to a second, arriving in a tenth to all of that time.
		at, worth := moment(), g.between(0.3, 1)
		over := worth * g.between(0.1, 1)
		g.Add(g.Rand, g.visitsFor(1/max(g.Change.Cost, 1))*worth/over, at, at+over, g.visit)
	}
	return g.Site
}

// Settling is how long after each change an overloaded site is left unjudged.
const Settling = 10.0

// Overloaded draws a site that is crawled at 1.5 to 10 times its capacity, from the start or after a calm
// time. It is judged for stretch seconds, and again after a change in its capacity or its costs, if it has one.
func Overloaded(seed uint64, stretch float64) *Site {
	g := newGenerator(seed, 3)
	onset, times, visits := 10.0, g.between(1.5, 10), g.visitsFor(0.1+0.2*g.Float64())
	if g.has("cold", 0.3) {
		onset = 0
	}
	g.Traits = append(g.Traits, fmt.Sprintf("crawl=%.1fx", times))
	g.Length = onset + Settling + stretch
	g.Measured = [][2]float64{{onset + Settling, g.Length}}
	switch change := (Change{At: g.Length}); {
	case g.has("halves", 0.15):
		change.Size = (g.Size + 1) / 2
		g.Change = change
	case g.has("doubles", 0.15):
		change.Size, times = 2*g.Size, max(times, 3)
		g.Change = change
	case g.has("dearer", 0.15):
		change.Cost = 2
		g.Change = change
	case g.has("cheaper", 0.15):
		change.Cost, times = 0.5, max(times, 3)
		g.Change = change
	}
	if g.Change.At > 0 {
		g.Length += Settling + stretch
		g.Measured = append(g.Measured, [2]float64{g.Length - stretch, g.Length})
	}
	g.Sheds = g.Model == Workers && g.has("sheds", 0.1)
	g.addOddities(visits, 0.15, 0)
	g.Add(g.Rand, visits, 0, g.Length, g.visit)
	dearer := 1.0
	if g.has("crawl-dearer", 0.3) {
		// People read what the app has cached, and a crawl reads the rest.
		dearer = g.between(1.2, 2.5)
	}
	if g.Size >= 8 && g.has("crawls-reports", 0.1) {
		report := g.between(1, 4)
		g.Add(g.Rand, times*float64(g.Size)/report, onset, g.Length, func() *Request {
			return &Request{Client: g.Uint32(), Path: "/report", Page: true, Work: g.around(report)}
		})
		return g.Site
	}
	g.Add(g.Rand, times*float64(g.Size)/(g.page*dearer), onset, g.Length, func() *Request {
		r := g.crawled()
		r.Work *= dearer
		return r
	})
	return g.Site
}
