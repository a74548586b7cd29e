package reference

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// along lists the values of v whose index differs from one only on some axes.
func (v Value) along(at, axes []int) (values []float64) {
	sizes, from := make([]int, len(axes)), slices.Clone(at)
	for i, axis := range axes {
		sizes[i] = v.Shape[axis]
	}
	each(sizes, func(place []int) {
		for i, axis := range axes {
			from[axis] = place[i]
		}
		values = append(values, v.at(from))
	})
	return values
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

func reduce(c call, at []int) float64 {
	axes, _ := graph.ResolveAxes(c.Dims, c.in[0].Shape)
	for i := 0; c.Drop && i < len(axes); i++ {
		at = slices.Insert(slices.Clone(at), axes[i], 0)
	}
	values := c.in[0].along(at, axes)
	return map[graph.Op]float64{
		graph.ReduceSum: sum(values), graph.ReduceMean: sum(values) / float64(len(values)), graph.ReduceMin: slices.Min(values),
		graph.ReduceMax: slices.Max(values), graph.ArgMax: float64(slices.Index(values, slices.Max(values))),
	}[c.Op]
}

func cumSum(c call, at []int) float64 {
	axis := c.axis(c.shape)
	return sum(c.in[0].along(at, []int{axis})[:at[axis]+1])
}

func normalize(c call, at []int) float64 {
	x := c.in[0]
	axes, _ := graph.ResolveAxes(c.Dims, x.Shape)
	values := x.along(at, axes)
	if c.Op == graph.GroupNorm {
		size := graph.Elements(x.Shape[1:]) / cmp.Or(c.Groups, x.Shape[1])
		values = x.Data[flat(x.Shape, at)/size*size:][:size]
	}
	mean, variance := sum(values)/float64(len(values)), 0.0
	for _, v := range values {
		variance += (v - mean) * (v - mean) / float64(len(values))
	}
	return (x.at(at) - mean) / math.Sqrt(variance+float64(c.Epsilon))
}

func matMul(c call, at []int) (total float64) {
	last := len(c.shape) - 1
	row, column := slices.Clone(at), slices.Clone(at)
	for k := range c.in[0].Shape[len(c.in[0].Shape)-1] {
		row[last], column[last-1] = k, k
		total += c.in[0].at(row) * c.in[1].at(column)
	}
	return total
}

// recur computes the whole sequence at once, since each step needs the last.
func recur(c call) element {
	x, w, states := c.in[graph.SlotX], c.in[graph.SlotRecurrentWeight], map[[2]int][]float64{}
	units, sigmoid := w.Shape[1], func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	for sample := range c.shape[0] {
		state := c.in[graph.SlotState].along([]int{sample, 0}, []int{1})
		for t := range c.shape[2] {
			in, fed, next := x.along([]int{sample, 0, t}, []int{1}), c.feedBack(state[:units]), make([]float64, len(state))
			gate := func(g, u int) float64 { return sigmoid(in[g*units+u] + fed[g*units+u]) }
			reset := make([]float64, units)
			for u := range reset {
				reset[u] = gate(0, u) * state[u]
			}
			for u := range units {
				if c.Op == graph.LSTM {
					next[units+u] = gate(1, u)*state[units+u] + gate(0, u)*math.Tanh(in[2*units+u]+fed[2*units+u])
					next[u] = gate(3, u) * math.Tanh(next[units+u])
					continue
				}
				kept := gate(0, u) * fed[2*units+u]
				if c.ResetFirst {
					kept = c.feedBack(reset)[2*units+u]
				}
				next[u] = (1-gate(1, u))*math.Tanh(in[2*units+u]+kept) + gate(1, u)*state[u]
			}
			states[[2]int{sample, t}], state = next, next
		}
	}
	return func(at []int) float64 { return states[[2]int{at[0], at[2]}][at[1]] }
}

// feedBack gives the product of the state weights with h, which is rounded to int8 if they are.
func (c call) feedBack(h []float64) (rows []float64) {
	scales, step := c.Inputs[graph.SlotRecurrentWeight].Value.Scales, max(slices.Max(h), -slices.Min(h), 1e-30)/127
	for row := range slices.Chunk(c.in[graph.SlotRecurrentWeight].Data, len(h)) {
		var total float64
		for i, w := range row {
			if scales == nil {
				total += w * h[i]
			} else {
				total += w * float64(scales[len(rows)]) * math.RoundToEven(h[i]/step) * step
			}
		}
		if c.Input(graph.SlotRecurrentBias) != nil {
			total += c.in[graph.SlotRecurrentBias].Data[len(rows)]
		}
		rows = append(rows, total)
	}
	return rows
}

func topK(c call, at []int) float64 {
	axis := c.axis(c.in[0].Shape)
	return float64(ranked(c.in[0].along(at, []int{axis}), c.Ascending)[at[axis]])
}

// ranked sorts the indices of values, the largest value first unless ascending. Ties keep their order.
func ranked(values []float64, ascending bool) (order []int) {
	for i := range values {
		order = append(order, i)
	}
	slices.SortStableFunc(order, func(i, j int) int {
		if ascending {
			i, j = j, i
		}
		return cmp.Compare(values[j], values[i])
	})
	return order
}

func gatherElements(c call, at []int) float64 {
	x := c.in[0]
	axis := c.axis(x.Shape)
	place := slices.Clone(at)
	place[axis] = (int(c.in[1].at(at)) + x.Shape[axis]) % x.Shape[axis]
	return x.at(place)
}

func gatherND(c call, at []int) float64 {
	x, indices := c.in[0], c.in[1]
	last := len(indices.Shape) - 1
	place := slices.Clone(at[:c.Axis])
	for i := range indices.Shape[last] {
		size := x.Shape[len(place)]
		place = append(place, (int(indices.at(append(slices.Clone(at[:last]), i)))+size)%size)
	}
	return x.at(append(place, at[last:]...))
}
