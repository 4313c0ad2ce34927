package sitesim

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"spillway/internal/admission"
	"spillway/internal/admission/limit"
	"spillway/internal/admission/visit"
	"spillway/internal/config"
)

// roundTrip is how long a browser takes to ask for more once it has an answer.
const roundTrip = time.Millisecond

// Address returns the request's client address.
func (r *Request) Address() netip.Addr {
	return netip.AddrFrom4([4]byte{byte(11 + r.Client>>24%100), byte(r.Client >> 16), byte(r.Client >> 8), byte(r.Client)})
}

// Browser is every client's user agent.
const Browser = "Mozilla/5.0 (X11; Linux x86_64; rv:144.0) Gecko/20100101 Firefox/144.0"

// Headers returns what a browser would say of the request.
func (r *Request) Headers() visit.Headers {
	switch {
	case r.Page:
		return visit.Headers{Accept: "text/html", SecFetchMode: "navigate", SecFetchDest: "document", SecFetchSite: "none"}
	case strings.HasSuffix(r.Path, ".js"):
		return visit.Headers{Accept: "*/*", SecFetchMode: "no-cors", SecFetchDest: "script", SecFetchSite: "same-origin"}
	}
	return visit.Headers{Accept: "*/*", SecFetchMode: "cors", SecFetchDest: "empty", SecFetchSite: "same-origin"}
}

// simulation is a site played through the real decision core, in simulated time.
type simulation struct {
	limit.Timeline
	*Run
	start    limit.Instant
	listener *admission.Listener
	origin   *Origin
	spare    []*admission.Ticket
}

// Simulate plays a site. watch, unless nil, sees the pool's state ten times a second.
func Simulate(site *Site, adaptive bool, watch func(at float64, pool admission.ScopeStatus)) *Run {
	const yaml = "profiles: {site: {%s}}\npools: {web: {servers: ['http://127.0.0.1:1'], profile: site, adaptive: %t}}\nroutes: [{pool: web}]"
	cfg, err := config.Parse("site.yaml", fmt.Appendf(nil, yaml, site.Profile, adaptive))
	if err != nil {
		panic(err)
	}
	s := &simulation{Run: &Run{Site: site}, start: limit.At(time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC))}
	s.RunUntil(s.start)
	rules := admission.New(admission.Options{Scheduler: s}).Configure(cfg, nil, s.start)
	s.listener, s.origin = rules.Listener(config.MainListener), site.Start(s)
	s.MeasureBusy(s.origin)
	for at := 0.0; watch != nil && at < site.Length; at += 0.1 {
		s.Schedule(s.start.Add(seconds(at)), func(now limit.Instant) {
			scopes := rules.Status(now).Scopes
			watch(at, scopes[len(scopes)-1])
		})
	}
	for _, r := range site.Requests {
		s.RunUntil(s.start.Add(seconds(r.At)))
		s.load(r)
	}
	s.RunUntil(s.Now().Add(10 * time.Minute))
	return s.Run
}

func (s *simulation) elapsed() float64 { return s.Now().Sub(s.start).Seconds() }

// load asks for r and then for its parts, as a browser would.
func (s *simulation) load(r *Request) {
	s.send(r, func(served bool) {
		if len(r.Then) == 0 || !served {
			s.NotePage(r, served, s.elapsed())
			return
		}
		next, left := 0, len(r.Then)
		var ask func(limit.Instant)
		ask = func(limit.Instant) {
			if next == len(r.Then) {
				return
			}
			next++
			s.send(r.Then[next-1], func(arrived bool) {
				served = served && arrived
				if left--; left == 0 {
					s.NotePage(r, served, s.elapsed())
				}
				s.Schedule(s.Now().Add(roundTrip), ask)
			})
		}
		for range BrowserConnections {
			s.Schedule(s.Now().Add(roundTrip), ask)
		}
	})
}

// send makes the calls on a ticket that the proxy makes.
func (s *simulation) send(r *Request, done func(served bool)) {
	if len(s.spare) == 0 {
		s.spare = append(s.spare, new(admission.Ticket))
	}
	t, asked := s.spare[len(s.spare)-1], s.elapsed()
	s.spare = s.spare[:len(s.spare)-1]
	finish := func(result Result) {
		t.Finish(s.Now())
		s.spare = append(s.spare, t)
		result.Request, result.Asked, result.Ended = r, asked, s.elapsed()
		s.Results = append(s.Results, result)
		done(result.Served())
	}
	var upload *limit.ClientWait
	t.OnDecided = func(now limit.Instant) {
		if t.Verdict() != admission.Admitted {
			finish(Result{})
			return
		}
		result := Result{Sent: s.elapsed()}
		s.pace(upload, r.Upload, func() {
			s.origin.Serve(r, func(status int) {
				result.Status = status
				t.Delivered(visit.Response{Status: status, HTML: r.Page}, s.Now())
				t.Responded(admission.Response{Status: status, HTML: r.Page, Untimed: upload != nil}, s.Now())
			}, func() {
				s.pace(t.WatchDownload(), r.Download, func() {
					t.FreeSlot(s.Now())
					finish(result)
				})
			})
		})
	}
	request := admission.Request{Client: r.Address(), Method: cmp.Or(r.Method, "GET"), Target: r.Path}
	request.UserAgent, request.Headers = Browser, r.Headers()
	if r.Visitor && len(s.Site.Measured) > 0 {
		// In an overload visitors are signed in, so that the figures are the limit's and not those of the queue's order.
		request.Subject = strconv.Itoa(int(r.Client))
	}
	s.listener.Precheck(t, &request, s.Now())
	if r.Upload > 0 {
		upload = new(limit.ClientWait)
		t.WatchUpload(upload)
	}
	if t.Acquire(s.Now()) != admission.Queued {
		t.OnDecided(s.Now())
	}
}

// pace waits on a client for so many seconds.
func (s *simulation) pace(waits *limit.ClientWait, length float64, then func()) {
	if length == 0 {
		then()
		return
	}
	waits.Begin(s.Now())
	s.Schedule(s.Now().Add(seconds(length)), func(now limit.Instant) {
		waits.End(1<<20, now)
		then()
	})
}
