/*
 * One lane of a shared-memory link: publication in package ring, and the sleep
 * and wake handshake of package fbox, in both directions.
 *
 * Memory is weak. A store waits in its writer's buffer, and buffered stores to
 * different words reach memory in any order. Without a barrier the consumer's
 * payload load may also run before its header load, or after its cursor store.
 *
 * The environment variable OMIT takes out one of these safeguards.
 */
#define NOTHING             0
#define COMMIT_RELEASE      1 /* payload before header, in Producer.Write */
#define COMMIT_FENCE        2 /* header before the load in Alarm.Trip */
#define NEXT_HEADER_ZEROING 3 /* in Producer.Write */
#define PEEK_ACQUIRE        4 /* header before payload, in Consumer.Peek */
#define PUBLISH_RELEASE     5 /* payload before cursor, in Consumer.Publish */
#define PUBLISH_FENCE       6 /* cursor before the load in Alarm.Trip */
#define ARM_FENCE           7 /* Alarm.Arm before the last look */
#define LAST_LOOK           8 /* between Alarm.Arm and sleeping */

#define RECORDS 5
#define LINES   4 /* of two words; a record takes one line or two */

#define HEADER(at)  (2 * ((at) % LINES))
#define PAYLOAD(at) (HEADER(at) + 1)
#define CURSOR      (2 * LINES)
#define ALARM(who)  (CURSOR + 1 + who)
#define WORDS       (CURSOR + 3)

#define PRODUCER 0
#define CONSUMER 1

byte omit;
byte memory[WORDS];
bool doorbell[2];

/* Bit w of pending[who] says that BUFFER(who, w) has yet to reach memory. */
short pending[2];
byte buffers[2 * WORDS];
#define BUFFER(who, w)  buffers[who * WORDS + w]
#define PENDING(who, w) (pending[who] & (1 << (w)))

inline store(who, w, value) {
	d_step { !PENDING(who, w); BUFFER(who, w) = value; pending[who] = pending[who] | (1 << (w)) }
}

inline barrier(who, name) { omit == name || pending[who] == 0 }

#define DRAIN(who, w) :: d_step { PENDING(who, w); memory[w] = BUFFER(who, w); \
	BUFFER(who, w) = 0; pending[who] = pending[who] & ~(1 << (w)) }

proctype hardware() {
end:	do
	DRAIN(PRODUCER, 0) DRAIN(PRODUCER, 1) DRAIN(PRODUCER, 2) DRAIN(PRODUCER, 3)
	DRAIN(PRODUCER, 4) DRAIN(PRODUCER, 5) DRAIN(PRODUCER, 6) DRAIN(PRODUCER, 7)
	DRAIN(PRODUCER, ALARM(PRODUCER)) DRAIN(CONSUMER, ALARM(CONSUMER)) DRAIN(CONSUMER, CURSOR)
	od
}

/* Alarm.Trip: a load, a swap, and the doorbell if the swap found it armed. */
inline trip(sleeper) {
	if
	:: memory[ALARM(sleeper)] ->
		d_step { armed = memory[ALARM(sleeper)]; memory[ALARM(sleeper)] = 0 };
		d_step { doorbell[sleeper] = doorbell[sleeper] || armed; armed = 0 }
	:: else
	fi
}

/* A sleeper whose doorbell never rings is an invalid end state. */
inline await(who, ready) {
	do
	:: ready -> break
	:: else ->
		store(who, ALARM(who), 1);
		barrier(who, ARM_FENCE);
		if
		:: omit != LAST_LOOK && ready
		:: else -> d_step { doorbell[who]; doorbell[who] = false }
		fi
	od
}

proctype producer() {
	byte record, written, span;
	bool armed;
	for (record : 1 .. RECORDS) {
		if :: span = 1 :: span = 2 fi;
		await(PRODUCER, written - memory[CURSOR] + span + 1 <= LINES);
		store(PRODUCER, PAYLOAD(written), record);
		if
		:: span == 2 -> store(PRODUCER, HEADER(written + 1), 1) /* payload that looks like a header */
		:: else
		fi;
		if
		:: omit != NEXT_HEADER_ZEROING -> store(PRODUCER, HEADER(written + span), 0)
		:: else
		fi;
		barrier(PRODUCER, COMMIT_RELEASE);
		store(PRODUCER, HEADER(written), span);
		written = written + span;
		barrier(PRODUCER, COMMIT_FENCE);
		trip(CONSUMER)
	}
}

proctype consumer() {
	byte record, read, published, span, early;
	bool armed;
	for (record : 1 .. RECORDS) {
		early = (omit == PEEK_ACQUIRE -> memory[PAYLOAD(read)] : 0);
		await(CONSUMER, memory[HEADER(read)] != 0);
		span = memory[HEADER(read)];
		assert((omit == PEEK_ACQUIRE -> early : memory[PAYLOAD(read)]) == record);
		read = read + span;
		if
		:: read - published >= 2 -> /* lazily, yet a drained ring has room for any record */
			published = read;
			store(CONSUMER, CURSOR, read);
			barrier(CONSUMER, PUBLISH_FENCE);
			assert(omit != PUBLISH_RELEASE || memory[PAYLOAD(read - span)] == record);
			trip(PRODUCER)
		:: else
		fi
	}
}

init {
	atomic {
		c_code { now.omit = atoi(getenv("OMIT")); };
		run hardware(); run producer(); run consumer()
	}
}
