package display

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/train"
)

// Begin prints the settings that a run has chosen. It is a callback for train.Loop.Begin.
func (d *Display) Begin(r train.Recipe) {
	d.closeStages()
	_, _ = fmt.Fprint(d.To, ranks.Describe())
	if r.Verdict != nil {
		d.Tell(r.Verdict.Lines()...)
	}
	var losses []string
	for _, output := range slices.Sorted(maps.Keys(r.Losses)) {
		losses = append(losses, fmt.Sprintf("%s for %q", r.Losses[output], output))
	}
	if len(r.Hints) > 0 {
		losses = append(losses, fmt.Sprintf("distillation of the inputs of %d layers", len(r.Hints)))
	}
	if len(losses) > 0 {
		_, _ = fmt.Fprintln(d.To, "loss:", strings.Join(losses, "; "))
	}
	rate := fmt.Sprintf("rate: %.3g", r.Rate)
	if r.Found {
		rate += ", found by trial"
	}
	if r.Warmup > 0 {
		rate += fmt.Sprintf(", after a warm-up of %.0f%% of the run", 100*r.Warmup)
	}
	if r.Accumulate > 1 {
		rate += fmt.Sprintf("; a step adds up %d batches of %d", r.Accumulate, r.Batch)
	}
	freezing := "none"
	if d.Prepared {
		freezing = fmt.Sprintf("batch norms %s, scales %s", when(r.Freezing.Norms), when(r.Freezing.Observers))
		if r.RangesFrozen && r.Freezing.Observers > 0 {
			freezing += "; activation scales that are not learned are frozen from the start"
		}
	} else if r.Freezing.Norms == 0 {
		freezing = "batch norms, for this run only"
	}
	if r.Frozen > 0 {
		freezing = strings.TrimSuffix(fmt.Sprintf("all but %d of %d parameters; %s", r.Trained, r.Trained+r.Frozen, freezing), "; none")
	}
	_, _ = fmt.Fprintf(d.To, "%s\nfreezing: %s\n", rate, freezing)
	if r.HeldOut > 0 {
		_, _ = fmt.Fprintf(d.To, "validation: %d samples are held out\n", r.HeldOut)
	}
}

func when(share float64) string {
	if share == 0 {
		return "from the start"
	}
	return fmt.Sprintf("after %.0f%% of the run", 100*share)
}

// Outcome gives the scores of the start and the end of a run, or nothing if it has none.
func Outcome(r train.Result) string {
	if r.End == nil {
		return ""
	}
	samples, start := "training samples", "no score, since it had no scales"
	if r.Flattered {
		samples = "training samples, since the start seems to have been trained on the held-out ones"
	} else if len(r.Scores) > 0 {
		samples = "the validation data"
	}
	if r.Start != nil {
		start = scoreText(*r.Start)
	}
	return fmt.Sprintf("on %s, the start has %s; the saved model has %s", samples, start, scoreText(*r.End))
}

// Warning says what to try if a run did not improve its model, and is otherwise empty. rateFormat spells the flag or option that sets a rate.
func Warning(r train.Result, rateFormat string) string {
	if !r.Worse && !r.KeptStart || r.Recipe == nil {
		return ""
	}
	advice := fmt.Sprintf("try a lower rate, as with %s, or more data", fmt.Sprintf(rateFormat, fmt.Sprintf("%.1g", r.Recipe.Rate/10)))
	if r.KeptStart {
		return "warning: no epoch beat the start by more than noise, so the initial weights are kept; " + advice
	}
	return "warning: the model is worse than at the start; " + advice
}
