//go:build !mpi || !linux || !(amd64 || arm64)

package ranks

import "errors"

func connect(launch) (*Group, func() error, error) {
	return nil, nil, errors.New("this program has no MPI; on Linux, build it with `go build -tags mpi`, or take qatctl-mpi from a release. " +
		"If each process is meant to train on its own, set " + setting + "=off")
}

func launcherCPUs() int { return 0 }
