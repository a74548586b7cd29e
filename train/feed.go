package train

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/internal/panics"
)

// match lines a set up with the model.
func (t *Trainer) match(set data.Set) (data.Set, error) {
	if set == nil || set.Len() < 1 {
		return nil, errors.New("the data holds no samples")
	}
	set, err := data.Match(set, t.graph)
	if err != nil || t.defaults == 0 {
		return set, err
	}
	return eval.Labels(set, t.graph, func(output string) bool {
		loss := t.options.lossOf(output)
		return loss.name == "" || loss.classifies && !strings.HasPrefix(loss.name, binaryName)
	})
}

// feed gives the batches of a run by number, so that a run can go on from any of them.
//
// All batches are full: the few samples that are left over differ from epoch to epoch, and a small
// batch would upset batch norms and observers.
type feed struct {
	trainer        *Trainer
	set            data.Set
	stream         int
	size, perEpoch int
	// Of each batch, this rank reads the samples from first up to end.
	first, end int
	augmenter  augmenter

	source rand.PCG
	random *rand.Rand
	// order is the shuffle of the epoch last used.
	order []int
	epoch int
}

func newFeed(t *Trainer, set data.Set, stream, size int, augmentation Augmentation) *feed {
	size = min(size, set.Len())
	f := &feed{
		trainer: t, set: set, stream: stream, size: size, perEpoch: set.Len() / size,
		augmenter: augmenter{Augmentation: augmentation, channelsLast: takesChannelsLast(t.graph)}, order: make([]int, set.Len()), epoch: -1,
	}
	f.random = rand.New(&f.source)
	f.first, f.end = t.group.Share(size)
	return f
}

// share gives the most samples that a rank has of a batch.
func (f *feed) share() int { return (f.size-1)/f.trainer.group.Size() + 1 }

func (f *feed) shuffle(epoch int) {
	f.epoch = epoch
	f.source.Seed(f.trainer.seed(f.stream, epoch, 0), 0)
	for i := range f.order {
		j := f.random.IntN(i + 1)
		f.order[i] = f.order[j]
		f.order[j] = i
	}
}

func (f *feed) load(batch *data.Batch, number int) error {
	if epoch := number / f.perEpoch; epoch != f.epoch {
		f.shuffle(epoch)
	}
	if err := batch.Gather(f.set, f.order[number%f.perEpoch*f.size:][f.first:f.end]); err != nil {
		return err
	}
	f.source.Seed(f.trainer.seed(streamAugment, number, f.stream), 0)
	return f.augmenter.apply(batch, f.first, f.random)
}

// loader fills one batch on a goroutine of its own while the caller works on another.
type loader struct {
	load    func(batch *data.Batch, number int) error
	batches [2]data.Batch
	// number is that of the batch under way, unless it has reached end.
	number, end int
	busy        sync.WaitGroup
	err         error
}

// loadAhead starts on the batches from first up to end. The caller must stop it.
func loadAhead(first, end int, load func(batch *data.Batch, number int) error) *loader {
	l := &loader{load: load, number: first, end: end}
	l.start()
	return l
}

func (l *loader) start() {
	if l.number < l.end {
		l.busy.Go(func() { l.err = l.fill() })
	}
}

func (l *loader) fill() (err error) {
	defer panics.Catch(&err) // nobody else could recover from a panic in a user's set
	return l.load(&l.batches[l.number%2], l.number)
}

// next gives the following batch, which is valid until the next call.
func (l *loader) next() (*data.Batch, error) {
	l.busy.Wait()
	batch, err := &l.batches[l.number%2], l.err
	l.number++
	l.start()
	return batch, err
}

// stop returns once nothing reads the set any more.
func (l *loader) stop() { l.busy.Wait() }
