// Package soundfile decodes WAV files: integers of 8 to 32 bits, or floats of 32 or 64, in any number of channels.
package soundfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/image/riff"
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

// A program that writes to a pipe cannot go back to put in the length, and leaves at least openLength in its place.
const openLength, mostLength = 0x7fff_0000, "\xff\xff\xff\xff"

// Decode reads r to its end. It gives the mean of the channels, from −1 to 1, and the rate in Hz.
func Decode(r io.Reader) (sound []float32, rate int, err error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	switch {
	case err != nil:
		return nil, 0, err
	case len(content) > MaxFileSize:
		return nil, 0, fmt.Errorf("the sound is past the limit of %d bytes; cut it into clips", MaxFileSize)
	case !Recognize(content):
		return nil, 0, errors.New("the content is not WAV; convert the sound to it")
	}
	// Package riff wants each chunk to fit the whole.
	copy(content[4:], mostLength)
	if at := bytes.Index(content[:min(len(content), 1024)], []byte("data"+mostLength)); at >= 0 {
		binary.LittleEndian.PutUint32(content[at+4:], openLength)
	}
	_, chunks, err := riff.NewReader(bytes.NewReader(content))
	var f format
	for err == nil {
		var id riff.FourCC
		var length uint32
		var body io.Reader
		if id, length, body, err = chunks.Next(); err != nil {
			break
		}
		chunk, _ := io.ReadAll(body) // a short one shows below
		switch name := string(id[:]); {
		case name == "fmt ":
			_, err = binary.Decode(append(chunk, make([]byte, binary.Size(f))...), binary.LittleEndian, &f)
		case name == "data" && (length >= openLength || len(chunk) == int(length)):
			sound, err = f.decode(chunk)
			return sound, int(f.Rate), err
		}
	}
	return nil, 0, fmt.Errorf("the file is damaged or cut short; copy or save it again (%w)", err)
}

// format is the chunk "fmt ", with the extension that holds the Subtype.
type format struct {
	Type, Channels uint16
	Rate, _        uint32
	FrameSize, _   uint16
	_              [8]byte
	Subtype        uint16
}

const integers, floats, extensible = 1, 3, 0xfffe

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
		sound[i] = float32(sum / float64(f.Channels))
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
