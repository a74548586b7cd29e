package imagefile_test

import (
	"fmt"

	"github.com/qatkit/qatkit/preprocess/imagefile"
)

func Example() {
	img, err := imagefile.Load("../testdata/turned6.jpg") // stored on its side, as 26×19
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(img.Bounds().Size())
	// Output: (19,26)
}
