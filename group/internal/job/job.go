// Package job reads a process's place in a job from its launcher's environment.
package job

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// A Job is what a launcher tells one process.
type Job struct {
	Rank, Size int
	ID         string // tells this job from others on the host; empty if only PMI knows
	OneHost    bool   // all ranks run on this host
	Root       string // the host:port at which rank 0 listens, if the user named one
	PMI        int    // the descriptor of the launcher's PMI-1 socket, or 0
}

// A launcher is described by the names of its variables.
type launcher struct {
	present   string // set under this launcher alone
	rank      string
	size      string
	localSize string // the ranks on this host
	hosts     string // the hosts in the job
	id        []string
	pmi       bool // PMI_FD, if set, is this launcher's
}

// launchers is in the order in which they nest, innermost first: mpirun runs
// inside Slurm allocations and pods, and leaves their variables set.
var launchers = []launcher{
	{present: "VADER_RANK", rank: "VADER_RANK", size: "VADER_SIZE", localSize: "VADER_SIZE", id: []string{"VADER_JOB"}},
	{
		present: "OMPI_COMM_WORLD_RANK", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", localSize: "OMPI_COMM_WORLD_LOCAL_SIZE",
		// Open MPI 4's namespace has only 16 bits that differ between jobs.
		id: []string{"PMIX_NAMESPACE", "PMIX_SERVER_URI2", "OMPI_MCA_orte_precondition_transports"},
	},
	{present: "MPI_LOCALNRANKS", rank: "PMI_RANK", size: "PMI_SIZE", localSize: "MPI_LOCALNRANKS", pmi: true},
	{
		present: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", hosts: "SLURM_STEP_NUM_NODES",
		id: []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}, pmi: true,
	},
	{present: "PMI_RANK", rank: "PMI_RANK", size: "PMI_SIZE", pmi: true},
	{present: "JOB_COMPLETION_INDEX", rank: "JOB_COMPLETION_INDEX", size: "VADER_SIZE"},
}

// Detect reads the environment through getenv. With no launcher the job has size 1.
func Detect(getenv func(string) string) (Job, error) {
	env := environment(func(name string) string { return strings.TrimSpace(getenv(name)) })
	for _, l := range launchers {
		if env(l.present) != "" {
			return l.read(env)
		}
	}
	if size := env("VADER_SIZE"); size != "" && size != "1" {
		return Job{}, fmt.Errorf("VADER_SIZE is %q but no launcher gave a rank: set VADER_RANK", size)
	}
	return Job{Size: 1, OneHost: true}, nil
}

type environment func(name string) string

func (env environment) number(name string) (int, error) {
	if env(name) == "" {
		return 0, fmt.Errorf("%s is not set", name)
	}
	n, err := strconv.ParseUint(env(name), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s is %q: want a whole number", name, env(name))
	}
	return int(n), nil
}

func (l launcher) read(env environment) (Job, error) {
	var j Job
	var rankErr, sizeErr, rootErr, pmiErr error
	j.Rank, rankErr = env.number(l.rank)
	j.Size, sizeErr = env.number(l.size)
	j.Root, rootErr = parseRoot(env("VADER_ROOT"))
	if l.pmi && env("PMI_FD") != "" {
		j.PMI, pmiErr = env.number("PMI_FD")
	}
	if err := cmp.Or(rankErr, sizeErr, rootErr, pmiErr); err != nil {
		return Job{}, err
	}
	if j.Rank >= j.Size {
		return Job{}, fmt.Errorf("rank %d (%s) is not below the size, %d (%s)", j.Rank, l.rank, j.Size, l.size)
	}
	for _, name := range l.id {
		if value := env(name); value != "" {
			j.ID += name + "=" + value + " "
		}
	}
	j.OneHost = j.Size == 1 || j.Root == "" && (env(l.localSize) == env(l.size) || env(l.hosts) == "1")
	switch {
	case j.Size == 1 || j.Root != "" || j.PMI != 0:
	case !j.OneHost:
		return Job{}, errors.New("a job on several hosts needs VADER_ROOT (rank 0's host:port) and VADER_SECRET, or a launcher with PMI-1")
	case j.ID == "":
		return Job{}, errors.New("nothing names this job: set VADER_JOB on one host, or VADER_ROOT and VADER_SECRET on several")
	}
	return j, nil
}

func parseRoot(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	root := strings.TrimPrefix(text, "tcp://")
	host, port, err := net.SplitHostPort(root)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" {
		return "", fmt.Errorf("VADER_ROOT is %q: want rank 0's host:port", text)
	}
	return root, nil
}
