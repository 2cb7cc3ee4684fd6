package main

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed mpi
var sources embed.FS

// An installation is one Open MPI on this machine.
type installation struct {
	major  string
	prefix string // from the user
	suffix string // of its programs on PATH, without a prefix; empty if it needs a prefix
	cure   string
}

// A peer is an installation and the way to run it.
type peer struct {
	*installation
	name, help string
	args, env  []string
}

var (
	openMPI4 = &installation{major: "4", suffix: ".openmpi",
		cure: "install Debian's packages (apt-get install gcc openmpi-bin libopenmpi-dev), or name its directory in --ompi4 or OMPI4_PREFIX"}
	openMPI5 = &installation{major: "5",
		cure: "install conda-forge's packages (micromamba create -p DIR -c conda-forge openmpi=5 ucx), and name DIR in --ompi5 or OMPI5_PREFIX"}
)

var peers = []peer{
	{openMPI4, "ompi4", "btl vader", mca("pml", "ob1", "btl", "self,vader"), nil},
	{openMPI5, "ompi5", "btl sm", mca("pml", "ob1", "btl", "self,sm", "osc", "^ucx"), nil},
	{openMPI5, "ucx", "pml ucx", mca("pml", "ucx", "pml_ucx_tls", "any", "pml_ucx_devices", "any"), []string{"UCX_TLS=sm,self"}},
	{openMPI4, "ompi4-emulated", "btl vader, emulating single copy",
		mca("pml", "ob1", "btl", "self,vader", "btl_vader_single_copy_mechanism", "emulated"), nil},
}

func mca(pairs ...string) []string {
	var args []string
	for i := 0; i < len(pairs); i += 2 {
		args = append(args, "--mca", pairs[i], pairs[i+1])
	}
	return args
}

func (in *installation) missing(why string) error {
	return fmt.Errorf("needs Open MPI %s (%s): %s; or leave it out with --peers", in.major, why, in.cure)
}

func (in *installation) program(name string) (string, error) {
	switch {
	case in.prefix != "":
		name = filepath.Join(in.prefix, "bin", name)
	case in.suffix != "":
		name += in.suffix
	default:
		return "", in.missing("no directory was named")
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", in.missing(name + " was not found")
	}
	return path, nil
}

// compile builds the C program in an empty directory, with the system's compiler.
func (in *installation) compile(ctx context.Context, dir string) (string, error) {
	mpicc, err := in.program("mpicc")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, sources); err != nil {
		return "", err
	}
	files, err := filepath.Glob(filepath.Join(dir, "mpi", "*.c"))
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, "bench")
	cmd := exec.CommandContext(ctx, mpicc, append([]string{"-O2", "-Wall", "-Wextra", "-o", program}, files...)...)
	cmd.Env = append(os.Environ(), "OMPI_CC=cc")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", in.missing(fmt.Sprintf("%s: %v: %s", mpicc, err, bytes.TrimSpace(output)))
	}
	return program, nil
}
