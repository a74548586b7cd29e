package preprocess

import (
	"cmp"
	"math"
	"time"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess/internal/dsp"
)

// Stream cuts audio that arrives in chunks of any size into overlapping clips. Each is bit-identical to what Sound.Apply returns
// for that part of the resampled audio. It is not safe for concurrent use.
type Stream struct {
	spectrogram *spectrogram
	resampler   *dsp.Resampler
	// Clips begin step samples apart, which is moved hops once there is an earlier one.
	step, moved int
	// The next clip is the start of held, and ends with that sample of the stream.
	held, sample []float32
	end          int64
}

// Stream starts a stream of audio at the given sample rate. It yields a clip as soon as one is full, and then one per interval,
// which is rounded down to whole hops and clamped between one hop and one clip.
func (s Sound) Stream(rate int, interval time.Duration) (*Stream, error) {
	if err := cmp.Or(s.Validate(), checkRate(rate)); err != nil {
		return nil, err
	}
	g := newSpectrogram(s)
	hop, step := max(g.Hop, 1), min(math.Round(max(interval, 0).Seconds()*float64(s.Rate)), float64(s.Samples))
	return &Stream{
		spectrogram: g, resampler: dsp.NewResampler(rate, s.Rate), step: max(int(step)/hop, 1) * hop,
		sample: make([]float32, graph.Elements(s.Shape())), end: int64(s.Samples),
	}, nil
}

// Feed takes the next chunk, and calls use for each clip that it completes, with the time at which that ends.
// The sample is read-only, and valid during the call. After an error from use, the next Feed goes on with the next clip.
func (s *Stream) Feed(chunk []float32, use func(sample []float32, end time.Duration) error) (err error) {
	if err := checkSound(chunk); err != nil {
		return err
	}
	g, rate := s.spectrogram, int64(s.spectrogram.Rate)
	s.held = s.resampler.Append(s.held, chunk)
	rest := s.held
	for ; err == nil && len(rest) >= g.Samples; rest = rest[s.step:] {
		g.write(s.sample, rest[:g.Samples], s.moved)
		err = use(s.sample, time.Duration(s.end/rate)*time.Second+time.Duration(s.end%rate)*time.Second/time.Duration(rate))
		s.end, s.moved = s.end+int64(s.step), s.step/max(g.Hop, 1)
	}
	if len(rest) < len(s.held) {
		s.held = append(s.held[:0], rest...)
	}
	return err
}
