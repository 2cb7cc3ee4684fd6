// Rank 0 completes one operation at a time on rank 1's memory, while rank 1
// waits in a barrier, which lets its library serve those that need it.
#include <stdlib.h>
#include <string.h>

#include "bench.h"

struct target {
	size_t size;
	MPI_Win window;
	uint64_t count; // what the atomics have left in the first word
	struct target *next;
};

enum memory { ALLOCATED, HEAP };

static struct target *all[6]; // a list for each workload

static int free_targets(MPI_Comm comm, int key, void *value, void *state) {
	(void)comm, (void)key, (void)value, (void)state;
	for (size_t i = 0; i < sizeof all / sizeof *all; i++)
		for (; all[i]; all[i] = all[i]->next) {
			MPI_Win_unlock_all(all[i]->window);
			MPI_Win_free(&all[i]->window);
		}
	return MPI_SUCCESS;
}

// free_at_finalize relies on MPI_Finalize deleting MPI_COMM_SELF's attributes first.
static void free_at_finalize(void) {
	int key;
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_targets, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

// find_target makes a window in the first trial of a size, which does not count.
static struct target *find_target(struct target **list, enum memory from, size_t size) {
	for (struct target *t = *list; t; t = t->next)
		if (t->size == size)
			return t;
	struct target *t = malloc(sizeof *t);
	if (!t)
		fail("out of memory");
	*t = (struct target){.size = size, .next = *list};
	char *base;
	size_t exposed = (size / 4096 + 1) * 4096; // whole pages, which keeps rank 1's part aligned
	if (from == HEAP)
		MPI_Win_create(base = new_buffer(exposed, 0), exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &t->window);
	else
		MPI_Win_allocate(exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &t->window);
	memset(base, 0, exposed);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock_all(0, t->window);
	free_at_finalize();
	return *list = t;
}

static void puts_to(struct target *t, long n) {
	for (long i = 0; rank == 0 && i < n; i++) {
		MPI_Put(out, t->size, MPI_BYTE, 1, 0, t->size, MPI_BYTE, t->window);
		MPI_Win_flush(1, t->window);
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

static void gets_from(struct target *t, long n) {
	for (long i = 0; rank == 0 && i < n; i++) {
		MPI_Get(in, t->size, MPI_BYTE, 1, 0, t->size, MPI_BYTE, t->window);
		MPI_Win_flush(1, t->window);
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

static void adds_to(struct target *t, long n) {
	uint64_t one = 1, old;
	for (long i = 0; rank == 0 && i < n; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, 1, 0, MPI_SUM, t->window);
		MPI_Win_flush(1, t->window);
		if (old != t->count++)
			fail("an atomic found the wrong value");
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

WORKLOAD(put, "put") { puts_to(find_target(&all[0], ALLOCATED, size), n); }
WORKLOAD(get, "get") { gets_from(find_target(&all[1], ALLOCATED, size), n); }
WORKLOAD(add, "add") { adds_to(find_target(&all[2], ALLOCATED, size), n); }
WORKLOAD(put_heap, "put-heap") { puts_to(find_target(&all[3], HEAP, size), n); }
WORKLOAD(get_heap, "get-heap") { gets_from(find_target(&all[4], HEAP, size), n); }
WORKLOAD(add_heap, "add-heap") { adds_to(find_target(&all[5], HEAP, size), n); }
