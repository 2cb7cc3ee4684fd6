// The twins of the workloads in collectives.go.
#include <stdlib.h>
#include <string.h>

#include "bench.h"

// values returns zeros, which stay zeros.
static double *values(size_t size) {
	static char *zeros;
	static size_t capacity;
	if (!zeros || size > capacity) {
		free(zeros);
		zeros = memset(new_buffer(size, 0), 0, capacity = size);
	}
	return (double *)zeros;
}

WORKLOAD(barrier, "barrier-2") {
	for (long i = 0; i < n; i++)
		MPI_Barrier(MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
}

WORKLOAD(broadcast, "broadcast-2") {
	static long steps;
	int ranks;
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	double *v = values(size);
	for (long i = 0; i < n; i++)
		MPI_Bcast(v, size / 8, MPI_DOUBLE, steps++ % ranks, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
}

WORKLOAD(allreduce, "allreduce-2") {
	double *v = values(size);
	for (long i = 0; i < n; i++)
		MPI_Allreduce(MPI_IN_PLACE, v, size / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
}

WORKLOAD(barrier_8, "barrier-8") { barrier(n, size); }
WORKLOAD(broadcast_8, "broadcast-8") { broadcast(n, size); }
WORKLOAD(allreduce_8, "allreduce-8") { allreduce(n, size); }
