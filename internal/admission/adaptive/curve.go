package adaptive

import (
	"math"
	"slices"
)

const (
	// Each row of the curve is for one kind of request, from favoured clients or from the others. Further kinds share rows.
	rowsForEach = 12
	curveRows   = 2 * rowsForEach
	// Concurrency is kept in bands, three to each doubling.
	bandsInOctave, bands = 3, 48
	// The fit tries knees this many to each doubling, within two doublings of the last.
	stepsInOctave = 12
	// leastVariance allows for the curve's shape not being exact.
	leastVariance = 0.02
)

// stretchAt is how many times its usual time a request takes at some concurrency: 1 well
// under the knee, and by Little's law concurrency/knee well over it. The corner is rounded, as a real one is.
func stretchAt(concurrency, knee float64) float64 {
	x := concurrency / knee
	x *= x
	x *= x
	return math.Sqrt(math.Sqrt(math.Sqrt(1 + x*x)))
}

// farOver is the concurrency past which the curve does not hold: a page behind slower requests waits much longer than it says.
func farOver(knee float64) float64 { return 2.5*knee + 2 }

// curve is how long requests have lately taken at each concurrency.
type curve struct {
	rows [curveRows]row
	// variance is that of the logarithm of one request's time. It is taken from the
	// steps between successive ones, which a change in costs does not inflate.
	variance average
}

type row struct {
	cells [bands]cell
	// usual is the time under the knee, as last fitted to count samples.
	usual, count float64
	lastTook     float64
}

// cell sums the samples of one band.
type cell struct{ count, took, concurrency float64 }

// sample is one answer, and the concurrency that it met at the origin. A page has a weight of 1.
type sample struct {
	row                       int
	took, concurrency, weight float64
}

func (c *curve) add(s sample) {
	r := &c.rows[s.row]
	cell := &r.cells[min(int(bandsInOctave*math.Log2(s.concurrency)+0.5), bands-1)]
	cell.count, cell.took, cell.concurrency = cell.count+s.weight, cell.took+s.weight*s.took, cell.concurrency+s.weight*s.concurrency
	if r.lastTook > 0 {
		step := math.Log(s.took / r.lastTook)
		c.variance.add(min(step*step/2, 3), s.weight*s.weight/64)
	}
	r.lastTook = s.took
}

// expect returns how long a sample should have taken, or 0 if its row has too few to say.
func (c *curve) expect(s sample, knee float64) float64 {
	if r := &c.rows[s.row]; r.count >= 3 {
		return r.usual * stretchAt(s.concurrency, knee)
	}
	return 0
}

// usual returns a row's time under the knee. Favoured clients are served first, so theirs stands in for the
// others' until that has been measured. It is 0 if neither has.
func (c *curve) usual(row int) float64 {
	for _, i := range []int{row, row%rowsForEach + rowsForEach} {
		if c.rows[i].count > 0 {
			return c.rows[i].usual
		}
	}
	return 0
}

// each calls f for the cells of a row that hold anything.
func (r *row) each(f func(c *cell, concurrency float64)) {
	for i := range r.cells {
		if c := &r.cells[i]; c.count > 0 {
			f(c, c.concurrency/c.count)
		}
	}
}

// fade keeps a share of every sample's weight.
func (c *curve) fade(keep float64) {
	for i := range c.rows {
		c.rows[i].each(func(c *cell, _ float64) {
			if *c = (cell{c.count * keep, c.took * keep, c.concurrency * keep}); c.count < 0.05 {
				*c = cell{}
			}
		})
	}
}

// countBetween returns the weight of the samples in a range of concurrency.
func (c *curve) countBetween(low, high float64) (count float64) {
	for i := range c.rows {
		c.rows[i].each(func(c *cell, concurrency float64) {
			if low <= concurrency && concurrency <= high {
				count += c.count
			}
		})
	}
	return count
}

// highest returns the highest concurrency that has been seen.
func (c *curve) highest() (highest float64) {
	for i := range c.rows {
		c.rows[i].each(func(_ *cell, concurrency float64) { highest = max(highest, concurrency) })
	}
	return highest
}

// misfit gives each row the usual time that suits a knee best, and returns how badly
// the samples up to a concurrency then fit: the negative log-likelihood of exponentially distributed times.
func (c *curve) misfit(knee, upTo float64) (misfit float64) {
	for i := range c.rows {
		r, unstretched := &c.rows[i], 0.0
		r.count = 0
		r.each(func(c *cell, concurrency float64) {
			if concurrency > upTo {
				return
			}
			stretch := stretchAt(concurrency, knee)
			r.count, unstretched, misfit = r.count+c.count, unstretched+c.took/stretch, misfit+c.count*math.Log(stretch)
		})
		if r.count > 0 {
			r.usual = unstretched / r.count
			misfit += r.count * math.Log(r.usual)
		}
	}
	return misfit
}

// fit returns the knee that the samples point to. Samples that are all on one side of the knee only
// bound it, so each candidate is also weighed by its nearness to the last, and their mean is taken.
// againstHigher is the log-likelihood by which they prefer it to one half as high again.
func (c *curve) fit(last float64) (knee, againstHigher float64) {
	// likelyMove is the standard deviation of the knee about the last, in doublings.
	const likelyMove = 0.6
	upTo := farOver(last)
	octaves := func(step int) float64 { return float64(step)/stepsInOctave - 2 }
	var misfits [4*stepsInOctave + 1]float64
	for step := range misfits {
		misfits[step] = math.Inf(1)
		if candidate, move := last*math.Exp2(octaves(step)), octaves(step)/likelyMove; candidate >= 0.9 {
			misfits[step] = c.misfit(candidate, upTo)/(c.variance.mean+leastVariance) + move*move/2
		}
	}
	var sum, weights float64
	least := slices.Min(misfits[:])
	for step, misfit := range misfits {
		weight := math.Exp(least - misfit)
		sum, weights = sum+weight*octaves(step), weights+weight
	}
	knee = max(min(last*math.Exp2(sum/weights), 1.5*c.highest()), 1)
	higher := c.misfit(1.5*knee, upTo)
	// This leaves each row with its usual time for the knee that was chosen.
	return knee, (higher - c.misfit(knee, upTo)) / (c.variance.mean + leastVariance)
}
