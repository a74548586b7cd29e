package modelfile_test

import (
	"fmt"
	"log"

	"github.com/qatkit/qatkit/modelfile"
)

func Example() {
	g, err := modelfile.Load("testdata/v1/int8.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Stage, g.Find("narrow.weight").Value.Int8s)

	content, err := modelfile.Encode(g)
	if err != nil {
		log.Fatal(err)
	}
	content[len(content)-1] ^= 1
	_, err = modelfile.Decode(content)
	fmt.Println(err)
	// Output:
	// converted [-7 1 7]
	// the file is damaged: its checksum does not match its content; copy or save it again
}
