package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// chart is a plot of y against x. It holds values until layOut turns them into positions.
type chart struct {
	Title, XTitle string
	Series        []series
	// XSpan holds values that the x axis covers besides those of the series.
	XSpan []float64
	// Level is a value to draw a line at, if it has a LevelName and is finite.
	Level     float64
	LevelName string
	// ShadeFrom is the x from which the plot is shaded, if it has a ShadeName.
	ShadeFrom float64
	ShadeName string

	// LabelDrop is how many pixels below its point a label stands.
	LabelDrop int

	XTicks, YTicks []tick
}

type series struct {
	Name, Class string
	Line, Dots  bool
	Points      []point
}

type point struct {
	X, Y       float64
	Label, Tip string
}

type tick struct {
	At   float64
	Text string
}

// Path gives the points as a polyline takes them.
func (s series) Path() string {
	var path strings.Builder
	for _, p := range s.Points {
		fmt.Fprintf(&path, "%.2f,%.2f ", p.X, p.Y)
	}
	return path.String()
}

// drawable leaves out what is not finite, or so large that the span of an axis would not be.
func drawable(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

func (c chart) layOut(xText, yText func(float64) string) chart {
	xs, ys := c.XSpan, []float64(nil)
	for i := range c.Series {
		s := &c.Series[i]
		s.Points = slices.DeleteFunc(s.Points, func(p point) bool { return !drawable(p.X) || !drawable(p.Y) })
		for _, p := range s.Points {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
	}
	c.Series = slices.DeleteFunc(c.Series, func(s series) bool { return len(s.Points) == 0 })
	if !drawable(c.Level) {
		c.LevelName = ""
	}
	if c.LevelName != "" {
		ys = append(ys, c.Level)
	}
	x, y := axisAround(xs, 0.03), axisAround(ys, 0.08)
	y.from, y.to = y.to, y.from // positions grow downward
	c.XTicks, c.YTicks = x.ticks(4, xText), y.ticks(6, yText)
	c.Level, c.ShadeFrom = y.position(c.Level), x.position(c.ShadeFrom)
	for _, s := range c.Series {
		for i, p := range s.Points {
			s.Points[i].X, s.Points[i].Y = x.position(p.X), y.position(p.Y)
		}
	}
	return c
}

// axis has the values at the positions 0 and 100.
type axis struct{ from, to float64 }

// axisAround covers the values, with that share of their span to spare at each end.
func axisAround(values []float64, margin float64) axis {
	if len(values) == 0 {
		return axis{0, 1}
	}
	lo, hi := slices.Min(values), slices.Max(values)
	spare := margin * (hi - lo)
	if magnitude := max(-lo, hi); magnitude < math.SmallestNonzeroFloat32 {
		spare = 1
	} else if hi-lo < 1e-6*magnitude {
		spare = margin * magnitude
	}
	return axis{lo - spare, hi + spare}
}

func (a axis) position(value float64) float64 {
	if a.from == a.to {
		return 0
	}
	return 100 * (value - a.from) / (a.to - a.from)
}

// ticks gives about count round values: multiples of 1, 2 or 5 times a power of ten.
func (a axis) ticks(count float64, text func(float64) string) (list []tick) {
	lo, hi := min(a.from, a.to), max(a.from, a.to)
	step := math.Pow(10, math.Floor(math.Log10((hi-lo)/count)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (hi-lo)/step > count+1 {
			step *= factor
		}
	}
	for i := int(math.Ceil(lo / step)); float64(i)*step <= hi; i++ {
		value := float64(i) * step
		list = append(list, tick{a.position(value), text(value)})
	}
	return list
}
