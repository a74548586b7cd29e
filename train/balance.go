package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
)

// balanceValues bounds how much of a target is read to count its classes.
const balanceValues = 1 << 26

func checkClassWeights(weights []float64, classes int) error {
	if weights != nil && len(weights) != classes {
		return fmt.Errorf("there are %d class weights for %d classes", len(weights), classes)
	}
	return nil
}

// balanceClasses finds the weights of the losses that are Balanced.
func (t *Trainer) balanceClasses(ctx context.Context, set data.Set) error {
	for i, f := range set.Fields() {
		loss := t.options.lossOf(f.Name)
		if !isTarget(f) || !loss.balanced {
			continue
		}
		p := pairing{output: slices.Clone(eval.OutputShape(set, t.graph, f.Name)), target: f.BatchShape(1), labels: f.Integer}
		if len(p.output) > 0 {
			p.output[0] = 1
		}
		p.output, p.target = scores.Labelled(p.output, p.target)
		o, err := newBinaryTargets(p, "a balanced loss")
		if err != nil {
			return err
		}
		yes, all, target := make([]float64, o.Classes), make([]float64, o.Classes), make([]float32, graph.Elements(f.Shape))
		for _, sample := range eval.Spread(max(balanceValues/len(target), 1), set.Len()) {
			if err := cmp.Or(ctx.Err(), set.Read(target, i, []int{sample})); err != nil {
				return err
			}
			if _, err := o.read(target); err != nil {
				return err
			}
			for at, wanted := range o.Values {
				if wanted != Unlabeled {
					yes[o.class(at)], all[o.class(at)] = yes[o.class(at)]+float64(wanted), all[o.class(at)]+1
				}
			}
		}
		binary := scores.Alone(p.output) || strings.HasPrefix(loss.orDefault(p).name, binaryName)
		for class, count := range yes {
			switch {
			case count == 0 || count == all[class]:
				yes[class] = 1
			case binary:
				yes[class] = (all[class] - count) / count
			default:
				yes[class] = all[class] / count / float64(len(yes))
			}
		}
		t.balance[f.Name], t.programs = yes, nil
	}
	return nil
}
