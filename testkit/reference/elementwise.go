package reference

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

func convert(c call, at []int) float64 {
	switch x := c.in[0].at(at); {
	case c.x == nil && c.y == nil:
		return x
	case c.y == nil:
		return (x - c.x.zero) * c.x.scale
	case c.x == nil:
		return c.y.quantize(x)
	default:
		return c.y.moved(x, c.x)
	}
}

func lookup(c call, at []int) float64 { return c.in[1].Data[int(c.in[0].at(at))] }

func affine(c call, at []int) float64 {
	x, a, b := c.in[0].at(at), c.in[1].Data[at[1]], c.in[2].Data[at[1]]
	if c.y == nil {
		return f32(x*a) + b
	}
	return c.y.out(f32((x-c.x.zero)*a) + b)
}

func prelu(c call, at []int) float64 {
	x, slope := c.in[0].at(at), c.in[1].Data[0]
	if len(c.in[1].Data) > 1 {
		slope = c.in[1].Data[at[1]]
	}
	if c.x != nil {
		x -= c.x.zero
	}
	if x >= 0 {
		slope = 1
	}
	if c.y == nil {
		return x * slope
	}
	return c.y.out(x * f32(f32(c.x.scale*slope)/c.y.scale))
}

func activate(c call) element {
	alpha, beta := float64(c.Alpha), float64(c.Beta)
	f := map[graph.Op]func(x float64) float64{
		graph.Clip:        func(x float64) float64 { return x }, // every result is clipped
		graph.LeakyReLU:   func(x float64) float64 { return max(x, 0) + alpha*min(x, 0) },
		graph.HardSigmoid: func(x float64) float64 { return min(max(alpha*x+beta, 0), 1) },
		graph.HardSwish:   func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 },
		graph.Sigmoid:     func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		graph.SiLU:        func(x float64) float64 { return x / (1 + math.Exp(-x)) },
		graph.Tanh:        math.Tanh,
		graph.Exp:         math.Exp,
		graph.Erf:         math.Erf,
		graph.GELU:        func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
		graph.GELUTanh:    func(x float64) float64 { return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2 },
		graph.ELU:         func(x float64) float64 { return max(x, 0) + alpha*math.Expm1(min(x, 0)) },
		graph.Softplus:    softplus,
		graph.Mish:        func(x float64) float64 { return x * math.Tanh(softplus(x)) },
		graph.Reciprocal:  func(x float64) float64 { return 1 / x },
		graph.Sign:        func(x float64) float64 { return float64(cmp.Compare(x, 0)) },

		graph.Abs: math.Abs, graph.Sqrt: math.Sqrt, graph.Log: math.Log, graph.Sin: math.Sin, graph.Cos: math.Cos,
		graph.RoundToEven: math.RoundToEven, graph.RoundToFloor: math.Floor, graph.RoundToCeil: math.Ceil,
	}[c.Op]
	if f == nil {
		return nil
	}
	return func(at []int) float64 { return f(c.in[0].at(at)) }
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func compare(c call, at []int) float64 {
	truth := map[bool]float64{true: 1}
	a, b := c.in[0].at(at), c.in[1].at(at)
	if c.Op == graph.Where {
		return map[bool]float64{true: b, false: c.in[2].at(at)}[a != 0]
	}
	return map[graph.Op]float64{
		graph.Pow: math.Pow(a, b), graph.Minimum: min(a, b), graph.Maximum: max(a, b),
		graph.Equal: truth[a == b], graph.Less: truth[a < b], graph.LessOrEqual: truth[a <= b],
	}[c.Op]
}

func combine(c call, at []int) float64 {
	second := gridOf(c.Inputs[1].Codes)
	a, b := c.in[0].at(at), c.in[1].at(at)
	if c.y != nil {
		a, b = a-c.x.zero, b-second.zero
	}
	if c.Op == graph.Sub {
		b = -b
	}
	switch {
	case c.Op == graph.Div:
		return a / b
	case c.Op == graph.Mul && c.y == nil:
		return a * b
	case c.Op == graph.Mul:
		return c.y.out(a * b * f32(f32(c.x.scale*second.scale)/c.y.scale))
	case c.y == nil:
		return a + b
	default:
		return c.y.out(f32(a*f32(c.x.scale/c.y.scale)) + f32(b*f32(second.scale/c.y.scale)))
	}
}

func softmax(c call, at []int) float64 {
	axis := c.axis(c.shape)
	row := c.in[0].along(at, []int{axis})
	top, sum := slices.Max(row), 0.0
	for _, x := range row {
		sum += math.Exp(x - top)
	}
	if c.Op == graph.LogSoftmax {
		return row[at[axis]] - top - math.Log(sum)
	}
	return math.Exp(row[at[axis]]-top) / sum
}

func cast(c call, at []int) float64 {
	switch x := c.in[0].at(at); {
	case c.Element == graph.Bool && x != 0:
		return 1
	case c.Element != "":
		return math.Trunc(x)
	default:
		return x
	}
}

func modulo(c call, at []int) float64 {
	round := map[graph.Op]func(float64) float64{graph.Remainder: math.Floor, graph.FMod: math.Trunc}[c.Op]
	a, b := c.in[0].at(at), c.in[1].at(at)
	return a - b*round(a/b)
}

func bitwise(c call, at []int) float64 {
	a, b := uint64(c.in[0].at(at)), uint64(c.in[1].at(at))
	return float64(map[graph.Op]uint64{graph.BitwiseAnd: a & b, graph.BitwiseOr: a | b, graph.BitwiseXor: a ^ b, graph.ShiftLeft: a << b, graph.ShiftRight: a >> b}[c.Op])
}
