package preprocess

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess/internal/dsp"
)

// Limits on sound: its rate in Hz, the samples of a clip, and the size of an FFT.
const (
	MinRate    = 1000
	MaxRate    = 384_000
	MaxSamples = 1 << 24
	MaxFFT     = 1 << 13
)

// Sound says how a recording becomes one sample: its waveform, or the logarithm of torchaudio's MelSpectrogram, centred and on the
// HTK scale. The result is within 1e-4 of torchaudio's in float64.
type Sound struct {
	// Rate is the sample rate that audio is resampled to, in Hz.
	Rate int `json:"rate"`
	// Samples is the length of a clip at that rate. Shorter audio is centred in silence. Longer audio is cropped to its middle, or
	// around its loudest part if the middle has under a quarter of that part's energy or cuts the only event short.
	Samples int `json:"samples"`
	// Mels is the number of bands, or 0 for the waveform itself.
	Mels int `json:"mels,omitempty"`
	// FFT, Window and Hop are torchaudio's n_fft, win_length and hop_length. Unless set, Window and FFT are alike, and 25 ms; Hop is 10 ms.
	FFT    int `json:"fft,omitempty"`
	Window int `json:"window,omitempty"`
	Hop    int `json:"hop,omitempty"`
	// MinFrequency and MaxFrequency are f_min and f_max, in Hz. MaxFrequency defaults to half of Rate.
	MinFrequency float64 `json:"min_frequency,omitempty"`
	MaxFrequency float64 `json:"max_frequency,omitempty"`
	// A value is log(power + Offset), with 1e-6 unless that is set. With Decibels it is what AmplitudeToDB gives.
	Offset   float64 `json:"offset,omitempty"`
	Decibels bool    `json:"decibels,omitempty"`
	// TimeFirst gives (frames, mels) and not (mels, frames). Channel puts an axis of the size 1 in front.
	TimeFirst bool `json:"time_first,omitempty"`
	Channel   bool `json:"channel,omitempty"`
}

func (s Sound) withDefaults() Sound {
	if s.Mels != 0 {
		s.Window, s.Hop = cmp.Or(s.Window, s.FFT, s.Rate/40), cmp.Or(s.Hop, s.Rate/100, 1)
		s.FFT, s.MaxFrequency = cmp.Or(s.FFT, s.Window), cmp.Or(s.MaxFrequency, float64(s.Rate/2))
	}
	if s.Mels != 0 && !s.Decibels {
		s.Offset = cmp.Or(s.Offset, 1e-6)
	}
	return s
}

// frames counts those of a clip that is padded by half an FFT on either side.
func (s Sound) frames() int { return 1 + (s.Samples-s.FFT%2)/s.Hop }

// Shape returns the shape of one sample, without the batch axis.
func (s Sound) Shape() []int {
	shape := []int{s.Samples}
	if s = s.withDefaults(); s.Mels != 0 {
		shape = []int{s.Mels, s.frames()}
	}
	if s.TimeFirst {
		slices.Reverse(shape)
	}
	if s.Channel {
		return append([]int{1}, shape...)
	}
	return shape
}

func checkRate(rate int) error {
	if rate < MinRate || rate > MaxRate {
		return fmt.Errorf("a sample rate of %d Hz is not between %d and %d", rate, MinRate, MaxRate)
	}
	return nil
}

// Validate reports invalid settings.
func (s Sound) Validate() error {
	if err := checkRate(s.Rate); err != nil {
		return err
	}
	switch s = s.withDefaults(); {
	case s.Samples < 1 || s.Samples > MaxSamples:
		return fmt.Errorf("a clip has between 1 and %d samples, not %d", MaxSamples, s.Samples)
	case s.Mels == 0 && s != Sound{Rate: s.Rate, Samples: s.Samples, Channel: s.Channel}:
		return errors.New("the settings of a spectrogram need a number of mels, and a model that takes one")
	case s.Mels == 0:
		return nil
	case s.Window < 2 || s.Window > s.FFT || s.FFT > MaxFFT:
		return fmt.Errorf("a window of %d must be at least 2 and fit an FFT of %d, which is at most %d", s.Window, s.FFT, MaxFFT)
	case s.Hop < 1 || s.Hop > s.Samples || s.FFT/2 >= s.Samples:
		return fmt.Errorf("a clip of %d samples does not fit a hop of %d and an FFT of %d", s.Samples, s.Hop, s.FFT)
	case s.Mels < 1 || s.Mels > s.FFT/2+1 || s.frames() > MaxSamples/s.Mels:
		return fmt.Errorf("%d mels must be between 1 and the %d frequencies of the FFT, with at most %d values in all frames", s.Mels, s.FFT/2+1, MaxSamples)
	case !(s.MinFrequency >= 0 && s.MinFrequency < s.MaxFrequency && s.MaxFrequency <= float64(s.Rate)/2):
		return fmt.Errorf("the frequencies from %v to %v Hz must lie between 0 and half of the rate, %d Hz", s.MinFrequency, s.MaxFrequency, s.Rate)
	case s.Decibels && s.Offset != 0 || !s.Decibels && !(s.Offset > 0 && s.Offset <= math.MaxFloat32):
		return fmt.Errorf("the offset %v must be positive and finite, and decibels take none", s.Offset)
	}
	return nil
}

// Store saves s in g. The layout, and Mels and Samples where they are 0, come from the nominal shape of the model's input.
func (s Sound) Store(g *graph.Graph) error {
	in, err := onlyInput(g, "a sound")
	if err != nil {
		return err
	}
	dims := in.Dims[min(len(in.Dims), 1):]
	if in.Dims != nil {
		if s.Channel = len(dims) > 1 && dims[0] == 1; s.Channel {
			dims = dims[1:]
		}
	}
	switch {
	case len(dims) == 1:
		s.Samples = cmp.Or(s.Samples, dims[0])
	case len(dims) == 2:
		mels, frames := dims[0], dims[1]
		if s.TimeFirst = s.TimeFirst || s.Mels != mels && s.Mels == frames; s.TimeFirst {
			mels, frames = frames, mels
		}
		s.Mels = cmp.Or(s.Mels, mels)
		s = s.withDefaults()
		s.Samples = cmp.Or(s.Samples, (frames-1)*s.Hop+s.FFT%2)
	case in.Dims != nil:
		return fmt.Errorf("input %q has the shape %v, which is not that of a batch of waveforms or spectrograms", in.Name, in.Dims)
	}
	if err := fit(g, s); err != nil {
		return err
	}
	return store(g, soundKey, s.withDefaults())
}

// Apply writes the sample for a sound of one channel, with values from −1 to 1, to dst, which has as many elements as Shape.
func (s Sound) Apply(dst, sound []float32, rate int) error {
	if err := cmp.Or(s.Validate(), checkRate(rate), checkSound(sound)); err != nil {
		return err
	}
	if err := checkRoom(dst, s.Shape()); err != nil {
		return err
	}
	if int64(len(sound))*int64(s.Rate) > 4*MaxSamples*int64(rate) {
		return fmt.Errorf("a sound of %d s is past the limit of %d samples at %d Hz; cut it into clips", len(sound)/rate, 4*MaxSamples, s.Rate)
	}
	r, clip := dsp.NewResampler(rate, s.Rate), make([]float32, s.Samples)
	sound = r.Finish(r.Append(nil, sound))
	copy(clip[max(len(clip)-len(sound), 0)/2:], sound[clipStart(sound, len(clip)):])
	newSpectrogram(s).write(dst, clip, 0)
	return nil
}

func checkSound(sound []float32) error {
	if at := slices.IndexFunc(sound, notFinite); at >= 0 {
		return fmt.Errorf("the sound holds %v at sample %d", sound[at], at)
	}
	return nil
}
