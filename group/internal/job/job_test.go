package job

import (
	"strings"
	"testing"
)

func detect(variables string) (Job, error) {
	env := map[string]string{}
	for entry := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return Detect(func(name string) string { return env[name] })
}

const (
	ompi  = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=77 "
	hydra = "PMI_RANK=2 PMI_SIZE=4 PMI_FD=9 "
	srun  = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_JOB_ID=12 SLURM_STEP_ID=3 "
	step  = "SLURM_JOB_ID=12 SLURM_STEP_ID=3 "
)

func TestDetect(t *testing.T) {
	for _, c := range []struct {
		name, env string
		want      Job
	}{
		{"no launcher", "", Job{Size: 1, OneHost: true}},
		{"batch script", "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=12", Job{Size: 1, OneHost: true}},
		{"vader run in srun", srun + "PMI_FD=9 VADER_RANK=1 VADER_SIZE=2 VADER_JOB=x", Job{Rank: 1, Size: 2, ID: "VADER_JOB=x ", OneHost: true}},
		{"by hand", "VADER_RANK=1 VADER_SIZE=2 VADER_ROOT=tcp://[::1]:70", Job{Rank: 1, Size: 2, Root: "[::1]:70"}},
		{"mpirun in srun", srun + ompi + "OMPI_COMM_WORLD_LOCAL_SIZE=4", Job{Rank: 1, Size: 4, ID: "PMIX_NAMESPACE=77 ", OneHost: true}},
		{"mpirun, two hosts", ompi + "OMPI_COMM_WORLD_LOCAL_SIZE=2 VADER_ROOT=a:70", Job{Rank: 1, Size: 4, ID: "PMIX_NAMESPACE=77 ", Root: "a:70"}},
		{"mpiexec in srun", srun + hydra + "MPI_LOCALNRANKS=4", Job{Rank: 2, Size: 4, OneHost: true, PMI: 9}},
		{"mpiexec, two hosts", hydra + "MPI_LOCALNRANKS=2", Job{Rank: 2, Size: 4, PMI: 9}},
		{"srun", srun + "SLURM_STEP_NUM_NODES=1", Job{Rank: 5, Size: 6, ID: step, OneHost: true}},
		{"srun with PMI", srun + "SLURM_STEP_NUM_NODES=2 PMI_RANK=5 PMI_SIZE=6 PMI_FD=9", Job{Rank: 5, Size: 6, ID: step, PMI: 9}},
		{"another PMI launcher", hydra, Job{Rank: 2, Size: 4, PMI: 9}},
		{"Kubernetes", "JOB_COMPLETION_INDEX=3 VADER_SIZE=5 VADER_ROOT=job-0.job:70", Job{Rank: 3, Size: 5, Root: "job-0.job:70"}},
	} {
		if got, err := detect(c.env); err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v; want %+v", c.name, got, err, c.want)
		}
	}
}

func TestDetectNamesWhatIsWrong(t *testing.T) {
	for env, want := range map[string]string{
		"VADER_RANK=one VADER_SIZE=2":                     `VADER_RANK is "one"`,
		"VADER_RANK=-1 VADER_SIZE=2":                      `VADER_RANK is "-1"`,
		"VADER_RANK=2 VADER_SIZE=2":                       "rank 2 (VADER_RANK) is not below",
		"VADER_RANK=0 VADER_SIZE=2":                       "set VADER_JOB",
		"VADER_SIZE=2":                                    "set VADER_RANK",
		"VADER_RANK=0 VADER_SIZE=2 VADER_ROOT=host":       "host:port",
		"VADER_RANK=0 VADER_SIZE=2 VADER_ROOT=host:0":     "host:port",
		"VADER_RANK=0 VADER_SIZE=2 VADER_ROOT=host:70000": "host:port",
		"JOB_COMPLETION_INDEX=0":                          "VADER_SIZE is not set",
		"JOB_COMPLETION_INDEX=0 VADER_SIZE=2":             "needs VADER_ROOT",
		ompi + "OMPI_COMM_WORLD_LOCAL_SIZE=2":             "needs VADER_ROOT",
		srun + "SLURM_STEP_NUM_NODES=2":                   "needs VADER_ROOT",
	} {
		if _, err := detect(env); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", env, err, want)
		}
	}
}
