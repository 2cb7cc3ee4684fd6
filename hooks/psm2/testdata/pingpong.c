// The bare library's pingpong, with its default settings, to time the hook
// against. Two copies share a socket, descriptor 3. For each line "size rounds
// touch" on its standard input, the leader prints half a round trip in nanoseconds.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

int psm2_init(int *major, int *minor);
int psm2_ep_open(const char *uuid, void *options, void **ep, uint64_t *id);
int psm2_ep_connect(void *ep, int n, uint64_t *ids, int *mask, int *errors, void **addresses, int64_t timeout);
int psm2_ep_close(void *ep, int mode, int64_t timeout);
int psm2_poll(void *ep);
int psm2_mq_init(void *ep, uint64_t order, void *options, int n, void **mq);
int psm2_mq_send(void *mq, void *to, uint32_t flags, uint64_t tag, const void *data, uint32_t size);
int psm2_mq_irecv(void *mq, uint64_t tag, uint64_t select, uint32_t flags, void *data, uint32_t size, void *context, void **request);
int psm2_mq_wait(void **request, void *status);

#define MUST(failed) do { if (failed) { fprintf(stderr, "failed: %s\n", #failed); exit(1); } } while (0)

typedef struct { int size, rounds, touch; } trial;

static void *ep, *mq, *peer;
static volatile uint64_t out[2 << 20], in[2 << 20];

static void give(trial t, uint64_t round) {
	for (int i = 0; t.touch && i < t.size / 8; i += 8) out[i] = round;
	MUST(psm2_mq_send(mq, peer, 0, 1, (void *)out, t.size));
}

static void take(trial t, uint64_t round) {
	void *request;
	MUST(psm2_mq_irecv(mq, 1, -1, 0, (void *)in, t.size, NULL, &request));
	MUST(psm2_mq_wait(&request, NULL));
	for (int i = 0; t.touch && i < t.size / 8; i += 8) MUST(in[i] != round);
}

static void join(int line) {
	int major = 2, minor = 1, error;
	uint64_t id;
	char done;
	MUST(psm2_init(&major, &minor));
	MUST(psm2_ep_open("bare  pingpong 1", NULL, &ep, &id));
	MUST(psm2_mq_init(ep, -1, NULL, 0, &mq));
	MUST(write(line, &id, 8) != 8 || read(line, &id, 8) != 8);
	MUST(psm2_ep_connect(ep, 1, &id, NULL, &error, &peer, 30e9));
	MUST(write(line, "", 1) != 1);
	while (recv(line, &done, 1, MSG_DONTWAIT) < 0) psm2_poll(ep);
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv) {
	trial t;
	int leads = argc > 1 && !strcmp(argv[1], "lead"), line = 3;
	join(line);
	for (size_t i = 0; i < sizeof out / 8; i++) out[i] = 1; // not the shared zero page
	while (!leads && read(line, &t, sizeof t) == sizeof t)
		for (int round = 0; round <= t.rounds; round++) take(t, round), give(t, round);
	while (leads && scanf("%d %d %d", &t.size, &t.rounds, &t.touch) == 3) {
		MUST(write(line, &t, sizeof t) != sizeof t);
		give(t, 0), take(t, 0);
		double start = now();
		for (int round = 1; round <= t.rounds; round++) give(t, round), take(t, round);
		printf("%f\n", (now() - start) / t.rounds / 2);
		fflush(stdout);
	}
	close(line);
	psm2_ep_close(ep, 0, 0);
}
