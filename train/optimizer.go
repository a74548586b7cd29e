package train

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
)

// Optimizer holds the hyperparameters of an update rule, with PyTorch's meanings. Start from SGD, Adam or AdamW, and
// change its fields. The zero value is Adam().
type Optimizer struct {
	// Kind is "sgd", "adam" or "adamw".
	Kind string
	// Momentum is that of SGD, or Adam's β₁.
	Momentum float64
	// Beta2 and Epsilon are Adam's.
	Beta2, Epsilon float64
	// WeightDecay applies to every parameter but learned scales.
	WeightDecay float64
}

const (
	kindSGD   = "sgd"
	kindAdam  = "adam"
	kindAdamW = "adamw"
)

// SGD is stochastic gradient descent with momentum.
func SGD(momentum float64) Optimizer { return Optimizer{Kind: kindSGD, Momentum: momentum} }

// Adam has PyTorch's defaults: β₁ = 0.9, β₂ = 0.999 and ε = 1e-8.
func Adam() Optimizer { return Optimizer{Kind: kindAdam, Momentum: 0.9, Beta2: 0.999, Epsilon: 1e-8} }

// AdamW is Adam with decoupled weight decay.
func AdamW(weightDecay float64) Optimizer {
	o := Adam()
	o.Kind, o.WeightDecay = kindAdamW, weightDecay
	return o
}

func (o Optimizer) orDefault() Optimizer {
	if o == (Optimizer{}) {
		return Adam()
	}
	return o
}

func (o Optimizer) validate() error {
	switch {
	case o.Kind != kindSGD && o.Kind != kindAdam && o.Kind != kindAdamW:
		return fmt.Errorf("the optimizer %q is not one of %s, %s and %s", o.Kind, kindSGD, kindAdam, kindAdamW)
	case !(o.Momentum >= 0 && o.Momentum < 1 && o.Beta2 >= 0 && o.Beta2 < 1):
		return fmt.Errorf("the momentum %v and β₂ = %v must be in [0, 1)", o.Momentum, o.Beta2)
	case o.Kind != kindSGD && !(o.Epsilon > 0):
		return fmt.Errorf("ε = %v must be positive; start from train.Adam()", o.Epsilon)
	default:
		return checkAmount("the weight decay", o.WeightDecay)
	}
}

func checkAmount(name string, amount float64) error {
	if amount >= 0 && amount <= math.MaxFloat32 {
		return nil
	}
	return fmt.Errorf("%s must be finite and not negative, but is %v", name, amount)
}

// moments gives the number of running values that the rule keeps for each value of a parameter.
func (o Optimizer) moments() int {
	if o.Kind == kindSGD {
		return 1
	}
	return 2
}

// Solver is a gorgonia.Solver that holds the state of an Optimizer. A step is one vectorized pass, on all threads.
type Solver struct {
	// Rate is the learning rate of the next step.
	Rate float64

	rule    Optimizer
	kernels *training.Kernels
	team    *kernels.Team
	steps   int
	slots   []slot
	pieces  []piece
	squares []float64
	// The tasks are bound once, since a method value allocates.
	move, measure func(thread, index int)
	// These hold for the step under way.
	scale, rate, epsilon float32
}

var _ gorgonia.Solver = (*Solver)(nil)

// slot is one parameter. Its moments lie one after the other. Its units, if it has any, multiply Adam's rate.
type slot struct{ values, gradient, moments, units []float32 }

var ones = sync.OnceValue(func() []float32 { return slices.Repeat([]float32{1}, pass.Grain) })

// piece is a part of a slot that one task takes.
type piece struct{ slot, from, to int }

// Solver gives a solver for a gorgonia graph of your own. A Trainer makes its own.
func (o Optimizer) Solver(rate float64) (*Solver, error) {
	isa, err := kernels.DefaultISA()
	if err = errors.Join(err, o.orDefault().validate(), checkAmount("the learning rate", rate)); err != nil {
		return nil, err
	}
	return newSolver(o.orDefault(), rate, isa, kernels.NewTeam(0)), nil
}

func newSolver(rule Optimizer, rate float64, isa kernels.ISA, team *kernels.Team) *Solver {
	s := &Solver{Rate: rate, rule: rule, kernels: training.KernelsFor(isa), team: team}
	s.move, s.measure = s.movePiece, s.measurePiece
	return s
}

// Step updates float32 parameters and zeroes their gradients. It must be given the same parameters each time.
func (s *Solver) Step(model []gorgonia.ValueGrad) error {
	if s.steps == 0 {
		s.slots, s.pieces, s.squares = nil, nil, nil
		for _, p := range model {
			s.add(floatsOf(p.Value()))
		}
	}
	if len(model) != len(s.slots) {
		return fmt.Errorf("the solver has been moving %d parameters, not %d", len(s.slots), len(model))
	}
	for i, p := range model {
		gradient, err := p.Grad()
		if err != nil {
			return fmt.Errorf("parameter %d has no gradient: %w", i, err)
		}
		values, slopes := floatsOf(p.Value()), floatsOf(gradient)
		if len(values) == 0 || len(values) != len(s.slots[i].values) || len(slopes) != len(values) {
			return fmt.Errorf("parameter %d and its gradient must be dense float32 values of one size, at every step", i)
		}
		s.slots[i].values, s.slots[i].gradient = values, slopes
	}
	s.step(1)
	for _, p := range s.slots {
		clear(p.gradient)
	}
	return nil
}

// floatsOf gives the memory of a float32 value, or nil.
func floatsOf(v gorgonia.Value) []float32 {
	switch v := v.(type) {
	case *gorgonia.F32:
		return unsafe.Slice((*float32)(v), 1)
	case *tensor.Dense:
		if v.Dtype() == tensor.Float32 && !v.RequiresIterator() {
			return v.Float32s()
		}
	}
	return nil
}

func (s *Solver) add(values []float32) {
	for from := 0; from < len(values); from += pass.Grain {
		s.pieces = append(s.pieces, piece{len(s.slots), from, min(from+pass.Grain, len(values))})
		s.squares = append(s.squares, 0)
	}
	s.slots = append(s.slots, slot{values: values})
}

// reserve makes the moments, which a trainer that only evaluates never needs.
func (s *Solver) reserve() {
	for i := range s.slots {
		if p := &s.slots[i]; p.moments == nil {
			p.moments = kernels.Aligned[float32](s.rule.moments() * len(p.values))
		}
	}
}

// restart forgets all steps.
func (s *Solver) restart() {
	s.steps = 0
	for _, p := range s.slots {
		clear(p.moments)
	}
}

// step moves every slot by its gradient times scale.
func (s *Solver) step(scale float64) {
	s.reserve()
	s.steps++
	s.scale, s.rate = float32(scale), float32(s.Rate)
	if s.rule.Kind != kindSGD {
		root := math.Sqrt(1 - math.Pow(s.rule.Beta2, float64(s.steps)))
		s.rate = float32(s.Rate * root / (1 - math.Pow(s.rule.Momentum, float64(s.steps))))
		s.epsilon = float32(s.rule.Epsilon * root)
	}
	s.team.Run(len(s.pieces), s.move)
}

func (s *Solver) movePiece(_, index int) {
	at, rule := s.pieces[index], &s.rule
	p := &s.slots[at.slot]
	values, gradient, first := p.values[at.from:at.to], p.gradient[at.from:at.to], p.moments[at.from:at.to]
	decay, keep := float32(rule.WeightDecay), float32(1)
	switch rule.Kind {
	case kindSGD:
		s.kernels.Momentum(values, gradient, first, s.scale, decay, float32(rule.Momentum), s.rate)
		return
	case kindAdamW:
		decay, keep = 0, float32(1-s.Rate*rule.WeightDecay)
	}
	second := p.moments[len(p.values):][at.from:at.to]
	units := ones()[:len(values)]
	if p.units != nil {
		units = p.units[at.from:at.to]
	}
	s.kernels.Adam(values, gradient, first, second, units, s.scale, decay, float32(1-rule.Momentum), float32(1-rule.Beta2), keep, s.rate, s.epsilon)
}

// norm gives the Euclidean norm of all the gradients. If that is not finite, it also gives the last
// slot that is to blame, and otherwise -1.
func (s *Solver) norm() (norm float64, culprit int) {
	s.team.Run(len(s.pieces), s.measure)
	culprit = -1
	for i, square := range s.squares {
		if !finite(square) {
			culprit = s.pieces[i].slot
		}
	}
	return math.Sqrt(total(s.squares)), culprit
}

func (s *Solver) measurePiece(_, index int) {
	at := s.pieces[index]
	gradient := s.slots[at.slot].gradient[at.from:at.to]
	s.squares[index] = float64(s.kernels.Dot(gradient, gradient))
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
