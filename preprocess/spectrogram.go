package preprocess

import (
	"math"

	"github.com/qatkit/qatkit/preprocess/internal/dsp"
	"github.com/qatkit/qatkit/quant"
)

// spectrogram turns clips into samples.
type spectrogram struct {
	Sound
	fft                *dsp.FFT
	hann, frame, power []float64
	bands              []band
}

// band is a triangle over the frequencies from first on.
type band struct {
	first   int
	weights []float64
}

func newSpectrogram(s Sound) *spectrogram {
	if s = s.withDefaults(); s.Mels == 0 {
		return &spectrogram{Sound: s}
	}
	g := &spectrogram{s, dsp.NewFFT(s.FFT), make([]float64, s.FFT), make([]float64, s.FFT), make([]float64, s.FFT/2+1), s.melBands()}
	for i := range s.Window {
		cos, _ := dsp.Turn(float64(i) / float64(s.Window))
		g.hann[(s.FFT-s.Window)/2+i] = (1 - cos) / 2
	}
	return g
}

// melBands spaces them evenly on HTK's scale, which is in proportion to log(1 + f/700 Hz).
func (s Sound) melBands() []band {
	lowest, highest := dsp.Log(1+s.MinFrequency/700), dsp.Log(1+s.MaxFrequency/700)
	corner := func(i int) float64 {
		return float64(700 * (quant.Exp(lowest+(highest-lowest)*float64(i)/float64(s.Mels+1)) - 1))
	}
	bands := make([]band, s.Mels)
	for i := range bands {
		left, top, right := corner(i), corner(i+1), corner(i+2)
		for bin := range s.FFT/2 + 1 {
			f := float64(bin) * float64(s.Rate/2) / float64(s.FFT/2)
			if f <= left {
				bands[i].first = bin + 1
			} else if f < right {
				bands[i].weights = append(bands[i].weights, min((f-left)/(top-left), (right-f)/(right-top)))
			}
		}
	}
	return bands
}

// write fills dst with the sample of a clip. If moved is positive, dst holds that of a clip which began so many hops
// earlier, and the frames that reach past the ends of neither are kept.
func (g *spectrogram) write(dst, clip []float32, moved int) {
	if g.Mels == 0 {
		copy(dst, clip)
		return
	}
	frameStep, bandStep := 1, g.frames()
	if g.TimeFirst {
		frameStep, bandStep = g.Mels, 1
	}
	for frame := range g.frames() {
		out, start := dst[frame*frameStep:], frame*g.Hop-g.FFT/2
		if moved > 0 && start >= 0 && start+moved*g.Hop+g.FFT <= len(clip) {
			for i := range g.bands {
				out[i*bandStep] = out[i*bandStep+moved*frameStep]
			}
			continue
		}
		for i, weight := range g.hann {
			at := max(start+i, -start-i) // the clip is mirrored at its ends
			g.frame[i] = weight * float64(clip[min(at, 2*(len(clip)-1)-at)])
		}
		g.fft.Power(g.power, g.frame)
		for i, b := range g.bands {
			out[i*bandStep] = g.level(b)
		}
	}
}

// leastPower is where decibels stop, as in torchaudio.
const leastPower = 1e-10

func (g *spectrogram) level(b band) float32 {
	var sum float64
	for i, weight := range b.weights {
		sum += float64(weight * g.power[b.first+i])
	}
	if g.Decibels {
		return float32(10 / math.Ln10 * dsp.Log(max(sum, leastPower)))
	}
	return float32(dsp.Log(sum + g.Offset))
}
