// Package soundfile decodes WAV files: integers of 8 to 32 bits, floats of 32 or 64, A-law or µ-law, in any number of channels.
package soundfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// MaxFileSize is the limit on the bytes of one file.
const MaxFileSize = 256 << 20

// Recognize reports whether the first twelve bytes of a file are those of a WAV.
func Recognize(start []byte) bool {
	return len(start) >= 12 && string(start[:4]) == "RIFF" && string(start[8:12]) == "WAVE"
}

// Load decodes the sound in a file.
func Load(path string) (sound []float32, rate int, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = f.Close() }()
	if sound, rate, err = Decode(f); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", path, err)
	}
	return sound, rate, nil
}

// A program that writes to a pipe cannot go back to put in the length, and leaves 0 or at least openLength in its place.
const openLength = 0x7fff_0000

// Decode reads r to its end. It gives the mean of the channels, from −1 to 1, and the rate in Hz.
func Decode(r io.Reader) (sound []float32, rate int, err error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	switch {
	case err != nil:
		return nil, 0, err
	case len(content) > MaxFileSize:
		return nil, 0, fmt.Errorf("the sound is past the limit of %d bytes; cut it into clips", MaxFileSize)
	case !Recognize(content):
		return nil, 0, errors.New("the content is not WAV (RIFF, not RF64); convert the sound to it")
	}
	// Package riff is of no use here, since it wants each chunk to fit the whole.
	var f format
	for rest := content[12:]; len(rest) >= 8; {
		name, length, body := string(rest[:4]), int64(binary.LittleEndian.Uint32(rest[4:])), rest[8:]
		if tags := string(body[:min(len(body), 4)]); name == "data" && (length >= openLength || length == 0 && tags != "LIST" && tags != "id3 ") {
			length = int64(len(body))
		}
		if length > int64(len(body)) {
			break
		}
		switch name {
		case "fmt ":
			_, _ = binary.Decode(slices.Concat(body[:length], make([]byte, binary.Size(f))), binary.LittleEndian, &f) // it is long enough
		case "data":
			sound, err = f.decode(body[:length])
			return sound, int(f.Rate), err
		}
		rest = body[min(length+length%2, int64(len(body))):]
	}
	return nil, 0, errors.New("the file is damaged or cut short; copy or save it again")
}

// format is the chunk "fmt ", with the extension that holds the Subtype.
type format struct {
	Type, Channels uint16
	Rate, _        uint32
	FrameSize, _   uint16
	_              [8]byte
	Subtype        uint16
}

const integers, floats, aLaw, muLaw, extensible = 1, 3, 6, 7, 0xfffe

// loudest is 36 dB past full scale, which leaves room for any recorder of floats.
const loudest = 64

func (f format) decode(data []byte) ([]float32, error) {
	if f.Type == extensible {
		f.Type = f.Subtype
	}
	if f.Channels == 0 || f.FrameSize%f.Channels != 0 || f.Rate == 0 || f.Rate > math.MaxInt32 {
		return nil, errors.New("its header lacks the rate or the channels; save it again")
	}
	size := int(f.FrameSize / f.Channels)
	value := f.reader(size)
	if value == nil {
		return nil, fmt.Errorf("its encoding (type %d, %d bytes a sample) is compressed or unusual; save it as 16-bit PCM", f.Type, size)
	}
	sound := make([]float32, len(data)/int(f.FrameSize))
	if len(sound) == 0 {
		return nil, errors.New("it holds no samples")
	}
	for i := range sound {
		var sum float64
		for range f.Channels {
			sum, data = sum+value(data[:size]), data[size:]
		}
		if sound[i] = float32(sum / float64(f.Channels)); max(sound[i], -sound[i]) > loudest {
			return nil, fmt.Errorf("its floats reach %v, but full scale is 1; divide them by that of their integers, such as 32768", sound[i])
		}
	}
	return sound, nil
}

// reader gives the function that reads a sample of so many bytes, or nil.
func (f format) reader(size int) func([]byte) float64 {
	switch {
	case f.Type == floats && size == 4:
		return func(b []byte) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(b))) }
	case f.Type == floats && size == 8:
		return func(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }
	case f.Type == aLaw && size == 1:
		return func(b []byte) float64 { return expandALaw(b[0]) }
	case f.Type == muLaw && size == 1:
		return func(b []byte) float64 { return expandMuLaw(b[0]) }
	case f.Type == integers && size == 1:
		return func(b []byte) float64 { return (float64(b[0]) - 128) / 128 }
	case f.Type == integers && size > 1 && size <= 4:
		return func(b []byte) float64 {
			var word [4]byte
			copy(word[4-size:], b)
			return float64(int32(binary.LittleEndian.Uint32(word[:]))) / (1 << 31)
		}
	}
	return nil
}

// expandALaw and expandMuLaw follow G.711, whose byte is a sign, 3 bits of exponent and 4 of mantissa.
func expandALaw(code byte) float64 {
	code ^= 0x55
	level := int(code&15)<<4 + 8
	if exponent := code >> 4 & 7; exponent > 0 {
		level = (level + 256) << (exponent - 1)
	}
	return float64(level*(2*int(code>>7)-1)) / (1 << 15)
}

func expandMuLaw(code byte) float64 {
	const bias = 132
	code = ^code
	level := (int(code&15)<<3+bias)<<(code>>4&7) - bias
	return float64(level*(1-2*int(code>>7))) / (1 << 15)
}
