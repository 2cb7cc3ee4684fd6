// A stand-in for libcuda.so.1, for tests. It has no GPU behind it. It follows
// the driver's documented contract, and fails calls that break it:
//
//   - Device addresses fault when the CPU touches them.
//   - A context is current on one thread only, and most calls need one.
//   - An asynchronous copy happens when its stream is synchronized, no sooner.
//     Until then, another stream that touches its destination fails.
//   - A process cannot open its own IPC handle, or a stale one.
//   - Memory cannot be freed while a live process has its handle open.
//
// Each allocation is a memfd, which another process opens through /proc.
// Build with -DVERSION=n for another driver version, -DNO_IPC to lack a symbol,
// and -DINIT_RESULT=n to fail cuInit. Device 1 cannot open device 0's handles.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION 12040
#endif
#ifndef INIT_RESULT
#define INIT_RESULT 0
#endif

enum {
	OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100,
	INVALID_DEVICE = 101, INVALID_CONTEXT = 201, PEER_ACCESS_UNSUPPORTED = 217,
	INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_FOUND = 500, ALREADY_REGISTERED = 712,
	NOT_REGISTERED = 713,
};
enum { DEVICES = 2, BLOCKS = 1024, STREAMS = 256, DEPTH = 8 };

typedef uint64_t dptr;
typedef struct { int device, retained; } context;
typedef enum { FREE, OWNED, MANAGED, IMPORTED, PINNED } kind;
typedef struct {
	kind kind;
	dptr base;
	size_t size;
	char *bytes;
	int fd, device, opens;
	uint64_t id, inode;
} block;
typedef struct { context *context; int pending; dptr dst, src; size_t n; } stream;
typedef struct { uint64_t pid, fd, inode, size, device, unused[3]; } handle;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static context contexts[DEVICES] = {{0, 0}, {1, 0}};
static block blocks[BLOCKS];
static stream streams[STREAMS];
static uint64_t last_id, breaches, pageable_bytes;
static int initialized;
static __thread context *stack[DEPTH];
static __thread int depth;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

static int breach(int result, const char *call) {
	fprintf(stderr, "stand-in libcuda: %s breaks the contract (%d)\n", call, result);
	breaches++;
	return result;
}

#define BREACH(result) breach(result, __func__)
#define LOCK int held __attribute__((cleanup(unlock))) = pthread_mutex_lock(&mutex)
#define ENTER LOCK; if (!initialized) return BREACH(NOT_INITIALIZED)
#define IN_CONTEXT ENTER; if (!depth || !current()->retained) return BREACH(INVALID_CONTEXT)

static context *current(void) { return stack[depth - 1]; }

static block *find(dptr p) {
	for (block *b = blocks; b < blocks + BLOCKS; b++)
		if (b->kind != FREE && p - b->base < b->size) return b;
	return NULL;
}

static block *add(block fresh) {
	for (block *b = blocks; b < blocks + BLOCKS; b++)
		if (b->kind == FREE) {
			fresh.id = ++last_id;
			*b = fresh;
			return b;
		}
	abort();
}

// map gives a memfd an address that the CPU cannot use. Like the driver, it
// prefers the address that was freed last.
static void *freed;
static block *map(kind kind, int fd, size_t size) {
	struct stat st;
	fstat(fd, &st);
	void *base = mmap(freed, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return add((block){kind, (dptr)base, size, bytes, fd, current()->device, 1, 0, st.st_ino});
}

static void unmap(block *b) {
	munmap(freed = (void *)b->base, b->size);
	munmap(b->bytes, b->size);
	flock(b->fd, LOCK_UN);
	close(b->fd);
	b->kind = FREE;
}

static int overlap(dptr a, size_t an, dptr b, size_t bn) { return a < b + bn && b < a + an; }

static int copying(block *b) {
	for (stream *s = streams; s < streams + STREAMS; s++)
		if (s->pending && (overlap(s->dst, s->n, b->base, b->size) || overlap(s->src, s->n, b->base, b->size))) return 1;
	return 0;
}

// bytes_at returns NULL for a range that runs out of its allocation.
static char *bytes_at(dptr p, size_t n) {
	block *b = find(p);
	if (!b) return (char *)p;
	return n <= b->size - (p - b->base) ? b->bytes + (p - b->base) : NULL;
}

static void finish(stream *s) {
	if (s->pending) memmove(bytes_at(s->dst, s->n), bytes_at(s->src, s->n), s->n);
	s->pending = 0;
}

int cuInit(unsigned flags) { LOCK; initialized = !INIT_RESULT; return flags ? INVALID_VALUE : INIT_RESULT; }
int cuDriverGetVersion(int *version) { *version = VERSION; return OK; }
int cuDeviceGetCount(int *n) { ENTER; *n = DEVICES; return OK; }
int cuDeviceGet(int *device, int n) { ENTER; *device = n; return n < DEVICES ? OK : BREACH(INVALID_DEVICE); }

int cuGetErrorName(int result, const char **name) {
	switch (result) {
	case NO_DEVICE: *name = "CUDA_ERROR_NO_DEVICE"; return OK;
	case PEER_ACCESS_UNSUPPORTED: *name = "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"; return OK;
	}
	*name = NULL;
	return INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(context **c, int device) { ENTER; (*c = &contexts[device])->retained++; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { ENTER; return contexts[device].retained-- > 0 ? OK : BREACH(INVALID_CONTEXT); }

int cuCtxPushCurrent_v2(context *c) {
	ENTER;
	if (!c || !c->retained || depth == DEPTH) return BREACH(INVALID_CONTEXT);
	stack[depth++] = c;
	return OK;
}

int cuCtxPopCurrent_v2(context **c) { IN_CONTEXT; *c = stack[--depth]; return OK; }

static int allocate(dptr *p, size_t size, kind kind) {
	int fd = memfd_create("stand-in device memory", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, size)) return OUT_OF_MEMORY;
	*p = map(kind, fd, size)->base;
	return OK;
}

int cuMemAlloc_v2(dptr *p, size_t size) { IN_CONTEXT; return allocate(p, size, OWNED); }
int cuMemAllocManaged(dptr *p, size_t size, unsigned flags) { IN_CONTEXT; return allocate(p, size, MANAGED); }

// An importer holds a shared lock on the memfd, which its death releases.
static int release(dptr p, int checked) {
	block *b = find(p);
	if (!b || b->base != p || (b->kind != OWNED && b->kind != MANAGED)) return BREACH(INVALID_VALUE);
	if (checked && (copying(b) || flock(b->fd, LOCK_EX | LOCK_NB))) return BREACH(ILLEGAL_STATE);
	unmap(b);
	return OK;
}

int cuMemFree_v2(dptr p) { IN_CONTEXT; return release(p, 1); }

int cuPointerGetAttributes(unsigned n, int *attributes, void **out, dptr p) {
	ENTER;
	block *b = find(p);
	for (unsigned i = 0; b && i < n; i++) switch (attributes[i]) {
		case 1: *(context **)out[i] = &contexts[b->device]; break;
		case 2: *(unsigned *)out[i] = b->kind == PINNED ? 1 : 2; break;
		case 7: *(uint64_t *)out[i] = b->id; break;
		case 8: *(char *)out[i] = b->kind == MANAGED; break;
		case 9: *(int *)out[i] = b->device; break;
		case 10: *(char *)out[i] = b->kind == OWNED; break;
		default: return BREACH(INVALID_VALUE);
	}
	return OK;
}

int cuMemGetAddressRange_v2(dptr *base, size_t *size, dptr p) {
	IN_CONTEXT;
	block *b = find(p);
	if (!b) return NOT_FOUND;
	*base = b->base, *size = b->size;
	return OK;
}

int cuMemHostRegister_v2(char *p, size_t size, unsigned flags) {
	IN_CONTEXT;
	if (find((dptr)p)) return BREACH(ALREADY_REGISTERED);
	add((block){PINNED, (dptr)p, size, p, -1, current()->device});
	return OK;
}

int cuMemHostUnregister(char *p) {
	IN_CONTEXT;
	block *b = find((dptr)p);
	if (!b || b->kind != PINNED || copying(b)) return BREACH(NOT_REGISTERED);
	b->kind = FREE;
	return OK;
}

#ifndef NO_IPC
int cuIpcGetMemHandle(handle *h, dptr p) {
	IN_CONTEXT;
	block *b = find(p);
	if (!b || b->kind != OWNED || b->base != p) return BREACH(INVALID_VALUE);
	*h = (handle){getpid(), b->fd, b->inode, b->size, b->device};
	return OK;
}
#endif

int cuIpcOpenMemHandle_v2(dptr *p, handle h, unsigned flags) {
	IN_CONTEXT;
	if (flags != 1) return BREACH(INVALID_VALUE);
	if (h.pid == getpid()) return BREACH(INVALID_CONTEXT);
	if (current()->device > h.device) return PEER_ACCESS_UNSUPPORTED;
	for (block *b = blocks; b < blocks + BLOCKS; b++)
		if (b->kind == IMPORTED && b->inode == h.inode && b->device == current()->device) {
			b->opens++;
			*p = b->base;
			return OK;
		}
	char path[64];
	struct stat st;
	snprintf(path, sizeof path, "/proc/%lu/fd/%lu", h.pid, h.fd);
	if (stat(path, &st) || st.st_ino != h.inode) return INVALID_HANDLE;
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0 || flock(fd, LOCK_SH)) return INVALID_HANDLE;
	*p = map(IMPORTED, fd, h.size)->base;
	return OK;
}

int cuIpcCloseMemHandle(dptr p) {
	IN_CONTEXT;
	block *b = find(p);
	if (!b || b->kind != IMPORTED || b->base != p) return BREACH(INVALID_VALUE);
	if (b->opens == 1 && copying(b)) return BREACH(ILLEGAL_STATE);
	if (--b->opens == 0) unmap(b);
	return OK;
}

int cuStreamCreate(stream **out, unsigned flags) {
	IN_CONTEXT;
	for (stream *s = streams; s < streams + STREAMS; s++)
		if (!s->context) {
			(*out = s)->context = current();
			return OK;
		}
	return OUT_OF_MEMORY;
}

#define ON_STREAM IN_CONTEXT; if (!s || s->context != current()) return BREACH(INVALID_HANDLE)

int cuStreamSynchronize(stream *s) { ON_STREAM; finish(s); return OK; }
int cuStreamDestroy_v2(stream *s) { ON_STREAM; finish(s); s->context = NULL; return OK; }

int cuMemcpyAsync(dptr dst, dptr src, size_t n, stream *s) {
	ON_STREAM;
	finish(s);
	if (!bytes_at(dst, n) || !bytes_at(src, n)) return BREACH(INVALID_VALUE);
	for (stream *other = streams; other < streams + STREAMS; other++)
		if (other->pending && overlap(other->dst, other->n, src, n)) return BREACH(ILLEGAL_STATE);
	if (!find(dst) || !find(src)) pageable_bytes += n;
	*s = (stream){s->context, 1, dst, src, n};
	return OK;
}

// The rest is not in the driver.

int standInBreaches(void) { LOCK; return breaches; }
int standInPageableKiB(void) { LOCK; return pageable_bytes >> 10; }
int standInFreeUnchecked(dptr p) { IN_CONTEXT; return release(p, 0); }

// standInResources counts open handles, pinned ranges, streams and context references.
int standInResources(void) {
	LOCK;
	int n = contexts[0].retained + contexts[1].retained;
	for (block *b = blocks; b < blocks + BLOCKS; b++) n += b->kind == IMPORTED || b->kind == PINNED;
	for (stream *s = streams; s < streams + STREAMS; s++) n += s->context != NULL;
	return n;
}
