package analyze

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"sort"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

const (
	// curvePoints are scored between the smallest and the largest mixture.
	curvePoints = 8
	// finalists are scored just below a size budget, since noises add up only roughly.
	finalists = 8
)

// score runs the model with those widths, unless it has done so before.
func (s *study) score(ctx context.Context, bits []int) (p Point, err error) {
	key := fmt.Sprint(bits)
	if p, known := s.scored[key]; known {
		return p, nil
	}
	if p, err = s.samples.score(ctx, s.whole.mix(bits), len(s.samples.batches)); err == nil {
		p.Bits = bits
		s.scored[key] = p
	}
	return p, err
}

// within counts the mixtures of the frontier that have at most that size.
func (s *study) within(bytes int64) int {
	return sort.Search(len(s.frontier), func(i int) bool { return s.frontier[i].bytes > bytes })
}

func (s *study) traceCurve(ctx context.Context) error {
	smallest, largest := float64(s.frontier[0].bytes), float64(s.frontier[len(s.frontier)-1].bytes)
	return s.each(ctx, "score mixtures", len(widths)+curvePoints, func(i int) error {
		if i < len(widths) {
			p, err := s.score(ctx, s.uniform(widths[i]))
			s.found.Uniform = append(s.found.Uniform, Uniform{widths[i], p})
			return err
		}
		// In equal ratios, since quality changes fastest at the small end.
		size := smallest * math.Pow(largest/smallest, float64(i-len(widths)+1)/(curvePoints+1))
		_, err := s.score(ctx, s.frontier[s.within(int64(size))-1].widths())
		return err
	})
}

// search scores more mixtures near the budget, and takes the best of all that were scored.
func (s *study) search(ctx context.Context) (err error) {
	a := &s.found
	a.Config = s.Config
	if s.Budget != nil {
		choose := s.smallestAccepted
		if s.Budget.accepts == nil {
			choose = s.bestWithinSize
		}
		if a.Result, err = choose(ctx); err != nil {
			return err
		}
		a.Budget, a.Config = s.Budget.text, configFor(s.Config, a.Layers, a.Result.Bits)
	}
	a.Mixed = slices.DeleteFunc(s.points(), func(p Point) bool {
		return slices.ContainsFunc(a.Uniform, func(u Uniform) bool { return slices.Equal(u.Bits, p.Bits) })
	})
	return nil
}

// points lists all that was scored, from small to large.
func (s *study) points() []Point {
	return slices.SortedFunc(maps.Values(s.scored), func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Error, b.Error), slices.Compare(a.Bits, b.Bits))
	})
}

func (s *study) bestWithinSize(ctx context.Context) (Point, error) {
	end := s.within(s.Budget.bytes)
	err := s.each(ctx, "search", min(finalists, end), func(i int) error {
		_, err := s.score(ctx, s.frontier[end-1-i].widths())
		return err
	})
	if err != nil {
		return Point{}, err
	}
	fitting := slices.DeleteFunc(s.points(), func(p Point) bool { return p.Bytes > s.Budget.bytes })
	return slices.MinFunc(fitting, func(a, b Point) int { return cmp.Compare(a.Error, b.Error) }), nil
}

// smallestAccepted bisects the frontier below the smallest point that is known to be good enough.
func (s *study) smallestAccepted(ctx context.Context) (Point, error) {
	accepted := func(p Point) bool { return s.Budget.accepts(p, s.found.Float) }
	points := s.points()
	first := slices.IndexFunc(points, accepted)
	if first < 0 {
		return Point{}, s.unreachable()
	}
	best := points[first]
	low, high := 0, s.within(best.Bytes-1)
	if first > 0 {
		low = min(s.within(points[first-1].Bytes-1), high)
	}
	err := s.each(ctx, "search", bits.Len(uint(high-low)), func(int) error {
		if low == high {
			return nil
		}
		middle := (low + high) / 2
		p, err := s.score(ctx, s.frontier[middle].widths())
		if err == nil && accepted(p) {
			best, high = p, middle
		} else {
			low = middle + 1
		}
		return err
	})
	return best, err
}

func (s *study) unreachable() error {
	widest := s.found.Uniform[len(widths)-1]
	gives := fmt.Sprintf("%.1f dB", widest.SNR)
	if s.Budget.needsLabels {
		gives = fmt.Sprintf("%.2f%%, against %.2f%% in float", 100**widest.Accuracy, 100**s.found.Float.Accuracy)
	}
	return fmt.Errorf("no mixture has %s: even 8-bit weights give %s; relax the budget, widen the activations, or leave layers in float",
		s.Budget.text, gives)
}

// configFor adds a rule for each layer to a configuration. A rule also covers the names below its own,
// and reads a * as any text, so those that may cover others come first.
func configFor(config prepare.Config, layers []Layer, bits []int) prepare.Config {
	var rules []prepare.Rule
	for i, layer := range layers {
		rule := prepare.Rule{Name: layer.Name, Weights: prepare.Quantizer{Bits: bits[i]}}
		at := slices.IndexFunc(rules, func(r prepare.Rule) bool { return mayCover(rule.Name, r.Name) })
		if at < 0 {
			at = len(rules)
		}
		rules = slices.Insert(rules, at, rule)
	}
	config.Weights.Bits, config.Layers = 0, slices.Concat(config.Layers, rules)
	return config
}

func mayCover(pattern, name string) bool {
	stem, _, wild := strings.Cut(pattern, "*")
	rest, found := strings.CutPrefix(name, stem)
	return found && (wild || strings.IndexAny(rest, "./@") == 0)
}

// checkWidths reports a layer that its rule did not reach alone.
func checkWidths(prepared *graph.Graph, want []int) error {
	for i, got := range widthsOf(prepared) {
		if got != want[i] {
			return quantizedLayers(prepared)[i].Wrap(fmt.Errorf(
				"it should have %d bits, but the rule of another layer covers its name too; rename the layers whose names hold a *", want[i]))
		}
	}
	return nil
}
