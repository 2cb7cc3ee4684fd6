// The twin of internal/bench/floor.go, on the same two cache lines.
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"

enum { BATCHES = 7, BOUNCES = 32, PATIENCE_NS = 2000000, SPINS_UNTIL_YIELD = 1 << 15 };

static struct {
	_Atomic uint64_t ping; // rank 0 stores
	char gap[120];
	_Atomic uint64_t pong; // rank 1 stores
} *lines;

void map_floor(const char *path) {
	int fd = open(path, O_RDWR);
	lines = mmap(NULL, sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (lines == MAP_FAILED)
		fail("cannot map the floor");
	close(fd);
}

static uint64_t await_change(_Atomic uint64_t *word, uint64_t old) {
	for (;; sched_yield())
		for (int i = 0; i < SPINS_UNTIL_YIELD; i++) {
			uint64_t value = *word;
			if (value != old)
				return value;
		}
}

static void bounce(uint64_t count) { await_change(&lines->pong, atomic_exchange(&lines->ping, count)); }

static void answer(void) {
	uint64_t count = lines->pong;
	do
		lines->pong = count = await_change(&lines->ping, count);
	while (count % 2 == 0);
}

static int ascending(const void *a, const void *b) {
	int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
	return (x > y) - (x < y);
}

double measure_floor(void) {
	if (rank != 0) {
		if (rank == 1)
			answer();
		return 0;
	}
	uint64_t count = (lines->ping | 1) + 1;
	bounce(count); // waits for the other rank to arrive
	int64_t batches[BATCHES], begin = now();
	int done = 0;
	do {
		int64_t start = now();
		for (int i = 0; i < BOUNCES; i++)
			bounce(count += 2);
		batches[done++] = now() - start;
	} while (done < BATCHES && now() - begin <= PATIENCE_NS);
	bounce(count + 1);
	qsort(batches, done, sizeof *batches, ascending);
	return batches[done / 2] / (2.0 * BOUNCES);
}
