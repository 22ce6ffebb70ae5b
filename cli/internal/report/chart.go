package report

import (
	"fmt"
	"math"

	"github.com/pogokv/pogokv/bench/load"
)

// The plot's place in the view box that page.html declares.
const (
	left, right = 76.0, 880.0
	top, bottom = 12.0, 212.0
)

type chart struct {
	Title  string
	Series []series
	X, Y   []tick
	WarmUp float64 // Its width.
}

type series struct {
	Name, Class, Path string
	samples           []sample
}

type sample struct {
	x, y  float64
	known bool
}

type tick struct {
	At    float64
	Label string
}

// A scale returns the values to mark on an axis that spans least to most, and a
// function that places a value on it, from 0 to 1.
type scale func(least, most float64) ([]float64, func(float64) float64)

func logScale(least, most float64) (marks []float64, _ func(float64) float64) {
	low := math.Floor(math.Log10(least))
	high := max(math.Ceil(math.Log10(most)), low+1)
	for e := low; e <= high; e++ {
		marks = append(marks, math.Pow(10, e))
	}
	return marks, func(v float64) float64 { return (math.Log10(v) - low) / (high - low) }
}

func linearScale(_, most float64) ([]float64, func(float64) float64) {
	step := roundStep(max(most, 4) / 5)
	end := step * math.Ceil(max(most, 4)/step)
	return multiples(step, end), func(v float64) float64 { return v / end }
}

func shareScale(_, _ float64) ([]float64, func(float64) float64) {
	return multiples(0.25, 1), func(v float64) float64 { return v }
}

// roundStep returns the first of 1, 2 and 5 times a power of ten that reaches least.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func multiples(step, end float64) (marks []float64) {
	for i := 0.0; i*step <= end*1.000001; i++ {
		marks = append(marks, i*step)
	}
	return marks
}

// plot lays out those of the lines that have anything to show.
func plot(title string, o load.Options, yScale scale, label func(float64) string, lines ...series) chart {
	least, most := math.Inf(1), math.Inf(-1)
	for _, line := range lines {
		for _, s := range line.samples {
			if s.known {
				least, most = min(least, s.y), max(most, s.y)
			}
		}
	}
	if least > most {
		return chart{}
	}
	seconds := (o.WarmUp + o.Duration).Seconds()
	marks, place := yScale(least, most)
	x := func(v float64) float64 { return math.Round(10*(left+(right-left)*v/seconds)) / 10 }
	y := func(v float64) float64 { return math.Round(10*(bottom-(bottom-top)*place(v))) / 10 }
	c := chart{Title: title, WarmUp: x(o.WarmUp.Seconds()) - left}
	for _, v := range marks {
		c.Y = append(c.Y, tick{y(v), label(v)})
	}
	for _, v := range multiples(roundStep(seconds/10), seconds) {
		c.X = append(c.X, tick{x(v), fmt.Sprintf("%.6g s", v)})
	}
	for _, line := range lines {
		for i, s := range line.samples {
			if s.known && (i == 0 || !line.samples[i-1].known) {
				line.Path += fmt.Sprintf("M%g %g", x(s.x), y(s.y))
			}
			if s.known { // Also after a move, so that a lone sample shows as a dot.
				line.Path += fmt.Sprintf("L%g %g", x(s.x), y(s.y))
			}
		}
		if line.Path != "" {
			c.Series = append(c.Series, line)
		}
	}
	return c
}
