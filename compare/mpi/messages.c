#include <stdbool.h>

#include "bench.h"

enum { LINE = 64, WORD = 8 };

typedef volatile uint64_t __attribute__((aligned(1), may_alias)) word;

static uint64_t stamp; // of the next message, the same on both ranks

// These two loops match those of internal/bench/content.go: one plain store or
// load for each line, neither unrolled nor vectorised.
static void write_lines(char *buf, long size, uint64_t value) {
	for (long i = 0; i <= size - WORD; i += LINE)
		*(word *)(buf + i) = value;
}

static void check_lines(const char *buf, long size, uint64_t value) {
	uint64_t sum = 0;
	for (long i = 0; i <= size - WORD; i += LINE)
		sum += *(const word *)(buf + i);
	if (sum != value * ((size + LINE - WORD) / LINE))
		fail("the data that arrived is not what was sent");
}

static void send_message(size_t size, bool touch) {
	if (touch)
		write_lines(out, size, stamp);
	MPI_Send(out, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
}

static void receive_message(size_t size, bool touch) {
	MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (touch)
		check_lines(in, size, stamp);
}

static void round_trips(long n, size_t size, bool touch) {
	for (long i = 0; i < n; i++, stamp++) {
		if (rank == 0)
			send_message(size, touch);
		receive_message(size, touch);
		if (rank == 1)
			send_message(size, touch);
	}
}

WORKLOAD(pingpong, "pingpong") { round_trips(n, size, true); }

WORKLOAD(untouched, "untouched") { round_trips(n, size, false); }

WORKLOAD(stream, "stream") {
	if (rank == 0) {
		for (long i = 0; i < n; i++, stamp++)
			send_message(size, true);
		receive_message(0, false);
	} else {
		for (long i = 0; i < n; i++, stamp++)
			receive_message(size, true);
		send_message(0, false);
	}
}

WORKLOAD(touch, "touch") {
	for (long i = 0; rank == 0 && i < n; i++) {
		write_lines(out, size, i);
		check_lines(out, size, i);
	}
	MPI_Barrier(MPI_COMM_WORLD);
}
