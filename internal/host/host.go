// Package host reads what Linux says of the machine and the container. Elsewhere it finds no files.
package host

import (
	"os"
	"strconv"
	"strings"
)

// Root is where /proc and /sys are. Only tests change it.
var Root = ""

// Number returns the number after a key in a file, or for no key the first. It is -1 if there is none, as for "max".
func Number(file, key string) int64 {
	words := Words(file)
	for i, word := range words {
		if key == "" || i > 0 && words[i-1] == key {
			if n, err := strconv.ParseInt(word, 10, 64); err == nil {
				return n
			}
			break
		}
	}
	return -1
}

// Words returns the whitespace-separated fields of a file, or none if it cannot be read.
func Words(file string) []string {
	content, _ := os.ReadFile(Root + file)
	return strings.Fields(string(content))
}

// Cgroups returns the folders of the process's cgroup and of all above it, since each may set a limit. Some may not exist:
// a container can see its own cgroup at the top.
func Cgroups(controller string) (folders []string) {
	for _, line := range Words("/proc/self/cgroup") {
		_, line, _ = strings.Cut(line, ":")
		controllers, path, _ := strings.Cut(line, ":")
		top := "/sys/fs/cgroup" // of version 2, which lists no controllers
		if strings.Contains(","+controllers+",", ","+controller+",") {
			top += "/" + controller
		} else if controllers != "" {
			continue
		}
		for path += "/"; path != ""; path = path[:strings.LastIndexByte(path[:len(path)-1], '/')+1] {
			folders = append(folders, top+path)
		}
	}
	return folders
}
