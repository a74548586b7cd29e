// Embed is an HTTP service that holds its model in its own static binary. It names the digit in a PNG
// or JPEG image of any size, drawn light on dark.
//
//	go run ./examples/embed [-address HOST:PORT]
//	curl --data-binary @digit.png localhost:8080/classify
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

//go:generate go run ./generate
//go:embed int8.safetensors
var modelFile []byte

const maxUpload = 8 << 20

// newService loads the model once. All requests share it.
func newService() (http.Handler, error) {
	model, err := infer.FromBytes(modelFile)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /classify", func(w http.ResponseWriter, r *http.Request) {
		img, err := imagefile.Decode(http.MaxBytesReader(w, r.Body, maxUpload))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		predictions, err := model.Classify(img)
		switch {
		case errors.As(err, new(*infer.InputError)):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			fmt.Fprintf(w, "%s %.3f\n", predictions[0].Label, predictions[0].Probability)
		}
	})
	return mux, nil
}

func main() {
	address := flag.String("address", "localhost:8080", "the `host:port` to listen on")
	flag.Parse()
	service, err := newService()
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *address, Handler: service, ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
