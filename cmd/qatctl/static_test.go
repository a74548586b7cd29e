//go:build !mpi

package main

import "testing"

func TestABinaryWithoutMPIRefusesALauncher(t *testing.T) {
	enterWorkspace(t)
	const line = "train prepared.safetensors --data train.npz -o out.safetensors"
	for _, variable := range []string{"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"} {
		t.Setenv(variable, "1")
		succeeds(t, line)
		t.Setenv(variable, "2")
		failsWith(t, exitFailure, line, "one of 2 ranks", "go build -tags mpi", "QAT_MPI=off")
	}
	t.Setenv("QAT_MPI", "off")
	succeeds(t, line)
}
