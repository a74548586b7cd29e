// Service prints each keyword that it hears in a stream of 16-bit samples at 16 kHz.
//
//	arecord -q -t raw -f S16_LE -r 16000 | go run ./examples/keywords/service spotter.safetensors
package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/qatkit/qatkit/infer"
)

func listen(path string, r io.Reader) error {
	m, err := infer.Load(path)
	if err != nil {
		return err
	}
	listener, err := m.Listen(16000, 100*time.Millisecond)
	last, samples, chunk := "", make([]int16, 320), make([]float32, 320)
	for err == nil {
		if err = binary.Read(r, binary.LittleEndian, samples); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i, s := range samples {
			chunk[i] = float32(s) / (1 << 15)
		}
		err = listener.Feed(chunk, func(x infer.Tensor, end time.Duration) error {
			guesses, err := m.Predict(x)
			if err == nil && guesses[0].Probability > 0.9 && guesses[0].Label != last {
				last = guesses[0].Label
				fmt.Println(end, last)
			}
			return err
		})
	}
	return err
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: service MODEL < SAMPLES")
	}
	if err := listen(os.Args[1], os.Stdin); err != nil {
		log.Fatal(err)
	}
}
