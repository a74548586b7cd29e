//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

// keepOwner leaves a file with the access list that it inherits from its folder.
func keepOwner(*os.File, fs.FileInfo) {}

func replace(temporary, target string) error {
	return Retry(func() error { return os.Rename(temporary, target) })
}
