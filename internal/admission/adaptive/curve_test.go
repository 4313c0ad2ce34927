package adaptive

import (
	"math"
	"math/rand/v2"
	"testing"
)

// answer adds count samples of an origin with this knee, at which the pages of two rows take 0.1 s and 0.4 s.
func answer(c *curve, random *rand.Rand, knee, concurrency float64, count int) {
	for i := range count {
		took := []float64{0.1, 0.4}[i%2] * max(concurrency/knee, 1) * math.Exp(0.4*random.NormFloat64())
		c.add(sample{row: i % 2, took: took, concurrency: concurrency, weight: 1})
	}
}

func TestTheFitFindsTheKneeFromEitherSide(t *testing.T) {
	for seed := range uint64(20) {
		random, c := rand.New(rand.NewPCG(seed, 0)), new(curve)
		knee := 3 + 200*random.Float64()
		for _, gain := range []float64{0.5, 0.8, 1.2, 1.8} {
			answer(c, random, knee, gain*knee, 200)
		}
		for _, guess := range []float64{knee / 2, 2 * knee} {
			first, _ := c.fit(guess)
			if found, againstHigher := c.fit(first); math.Abs(found/knee-1) > 0.15 || againstHigher < ruledOut {
				t.Errorf("seed %d: from %.1f the fit found %.1f for a knee of %.1f; against a higher one: %.1f", seed, guess, found, knee, againstHigher)
			}
		}
	}
}

func TestSamplesOnOneSideOfTheKneeMoveTheFitTowardIt(t *testing.T) {
	const guess = 20
	fitFor := func(knee float64) (float64, float64) {
		random, c := rand.New(rand.NewPCG(1, 0)), new(curve)
		answer(c, random, knee, guess/2, 200)
		answer(c, random, knee, guess, 200)
		return c.fit(guess)
	}
	if up, againstHigher := fitFor(500); up <= guess || againstHigher >= ruledOut {
		t.Errorf("from %d the fit went to %.1f for a knee of 500; against a higher one: %.1f", guess, up, againstHigher)
	}
	if down, _ := fitFor(2); down >= guess/2 {
		t.Errorf("from %d the fit went to %.1f for a knee of 2", guess, down)
	}
}
