package testkit

import (
	"encoding/binary"
	"math"
)

// WAV returns a file of 16-bit samples in one channel.
func WAV(sound []float32, rate int) []byte {
	file := binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(36+2*len(sound)))
	file, _ = binary.Append(append(file, "WAVEfmt "...), binary.LittleEndian, []uint32{16, 1 | 1<<16, uint32(rate), uint32(2 * rate), 2 | 16<<16})
	file = binary.LittleEndian.AppendUint32(append(file, "data"...), uint32(2*len(sound)))
	for _, v := range sound {
		file = binary.LittleEndian.AppendUint16(file, uint16(int16(v*math.MaxInt16)))
	}
	return file
}

// Tone returns a sine wave with the given number of samples.
func Tone(hertz float64, samples, rate int) []float32 {
	sound := make([]float32, samples)
	for i := range sound {
		sound[i] = float32(math.Sin(2*math.Pi*hertz*float64(i)/float64(rate)) / 2)
	}
	return sound
}
