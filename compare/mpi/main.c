// Usage: bench SOCKET FLOOR CPU0 CPU1 OFFSET
//
// Each rank connects to SOCKET and says "RANK VERSION WORKLOAD,...". It blocks until it
// reads a trial, "WORKLOAD SIZE WARMUP ITERATIONS", and answers with
// "ELAPSED CPU FLOOR FLOOR" in nanoseconds. It exits when the socket closes.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "bench.h"

enum { PAGE = 4096, MAX_WORKLOADS = 64 };

int rank;
char *in, *out;

static struct {
	const char *name;
	loop *run;
} workloads[MAX_WORKLOADS];
static int workload_count;

void fail(const char *what) {
	fprintf(stderr, "rank %d: %s\n", rank, what);
	exit(1);
}

void add_workload(const char *name, loop *run) {
	if (workload_count == MAX_WORKLOADS)
		fail("too many workloads");
	workloads[workload_count].name = name;
	workloads[workload_count++].run = run;
}

static loop *find_workload(const char *name) {
	for (int i = 0; i < workload_count; i++)
		if (strcmp(workloads[i].name, name) == 0)
			return workloads[i].run;
	return NULL;
}

static int64_t read_clock(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

char *new_buffer(size_t size, size_t offset) {
	void *mem;
	if (posix_memalign(&mem, PAGE, size + offset + 1) != 0)
		fail("out of memory");
	return (char *)memset(mem, 1, size + offset) + offset;
}

static void grow_buffers(size_t size, size_t offset) {
	static size_t capacity;
	if (in && size <= capacity)
		return;
	if (in) {
		free(in - offset);
		free(out - offset);
	}
	in = new_buffer(size, offset);
	out = new_buffer(size, offset);
	capacity = size;
}

// bind_to moves this rank from the core that mpirun chose to the one that the
// same rank of every contender has.
static void bind_to(int cpu) {
	if (cpu < 0)
		return;
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof set, &set) != 0)
		fail("cannot bind to its CPU");
}

static int dial(const char *path) {
	struct sockaddr_un addr = {.sun_family = AF_UNIX};
	snprintf(addr.sun_path, sizeof addr.sun_path, "%s", path);
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&addr, sizeof addr) != 0)
		fail("cannot reach the coordinator");
	return fd;
}

static void run_trial(int control, loop *run, size_t size, long warm_up, long iterations) {
	double before = measure_floor();
	if (warm_up > 0)
		run(warm_up, size);
	int64_t cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID), start = now();
	run(iterations, size);
	long long elapsed = now() - start, used = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	dprintf(control, "%lld %lld %f %f\n", elapsed, used, before, measure_floor());
}

static void greet(int control) {
	dprintf(control, "%d %d.%d.%d ", rank, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
	for (int i = 0; i < workload_count; i++)
		dprintf(control, "%s%c", workloads[i].name, i + 1 < workload_count ? ',' : '\n');
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (argc != 6)
		fail("usage: mpirun -np N bench SOCKET FLOOR CPU0 CPU1 OFFSET");
	bind_to(atoi(argv[3 + rank % 2]));
	map_floor(argv[2]);
	int control = dial(argv[1]);
	greet(control);

	FILE *orders = fdopen(control, "r");
	char name[64];
	size_t size;
	long warm_up, iterations;
	while (fscanf(orders, "%63s %zu %ld %ld", name, &size, &warm_up, &iterations) == 4) {
		loop *run = find_workload(name);
		if (!run)
			fail("unknown workload");
		grow_buffers(size, atoi(argv[5]));
		run_trial(control, run, size, warm_up, iterations);
	}
	MPI_Finalize();
	return 0;
}
