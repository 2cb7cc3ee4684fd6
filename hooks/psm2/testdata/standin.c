// A stand-in for a libpsm2 that starts and opens, and can do no more. It records
// how it was started. -DMAJOR=n gives another version, -DINIT_RESULT=n fails
// psm2_init, and -DNO_POLL leaves out a symbol.
#include <stdlib.h>
#include <string.h>

#ifndef MAJOR
#define MAJOR 2
#endif
#ifndef INIT_RESULT
#define INIT_RESULT 0
#endif

static int inits;
static long handler;

// Like the real library, it reports success for any call but the first.
int psm2_init(int *major, int *minor) {
	*major = MAJOR, *minor = 2;
	if (handler != -2) abort();
	return inits++ ? 0 : INIT_RESULT;
}

int psm2_error_register_handler(void *ep, long chosen) { handler = chosen; return 0; }
const char *psm2_error_get_string(int result) { return "the stand-in refuses"; }
int psm2_ep_open_opts_get_defaults(int *options) { options[3] = 1; return 0; }

static int cuda_at_open, would_pin, shm_at_open;

int psm2_ep_open(void *uuid, int *options, long *ep, long *id) {
	const char *cuda = getenv("PSM2_CUDA");
	if (INIT_RESULT) abort();
	cuda_at_open = cuda && !strcmp(cuda, "1");
	would_pin = options[3] || getenv("HFI_FORCE_CPUAFFINITY");
	shm_at_open = strstr(getenv("PSM2_DEVICES"), "shm") != NULL;
	*ep = *id = 1;
	return 0;
}

int standInSawCUDA(void) { return cuda_at_open; }
int standInWouldPin(void) { return would_pin; }
int standInSawShm(void) { return shm_at_open; }

#define RETURNS(name, result) int name(void) { return result; }
RETURNS(psm2_mq_init, 0) RETURNS(psm2_mq_setopt, 0) RETURNS(psm2_mq_finalize, 0) RETURNS(psm2_ep_close, 0)
RETURNS(psm2_ep_connect, 41) RETURNS(psm2_ep_disconnect2, 8)
RETURNS(psm2_mq_isend, 8) RETURNS(psm2_mq_irecv, 8) RETURNS(psm2_mq_test, 8) RETURNS(psm2_mq_cancel, 8)
#ifndef NO_POLL
RETURNS(psm2_poll, 1)
#endif
