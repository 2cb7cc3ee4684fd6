// The workloads of internal/bench, on MPI.
#ifndef BENCH_H
#define BENCH_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

extern int rank;       // 0 keeps the time; 1 answers
extern char *in, *out; // each holds at least the trial's size

// A loop runs one rank's part of n iterations. On rank 0 it returns only when
// all of them are complete.
typedef void loop(long n, size_t size);

void add_workload(const char *name, loop *run);

// WORKLOAD(f, "name") { ... } defines a loop and makes it known by its name.
#define WORKLOAD(f, name)                                                    \
	static loop f;                                                           \
	__attribute__((constructor)) static void add_##f(void) { add_workload(name, f); } \
	static void f(__attribute__((unused)) long n, __attribute__((unused)) size_t size)

_Noreturn void fail(const char *what);
int64_t now(void); // in nanoseconds
char *new_buffer(size_t size, size_t offset);

void map_floor(const char *path);
double measure_floor(void); // both ranks call it; rank 0 gets the figure

#endif
