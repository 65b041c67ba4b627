/* connect.h: the Connect protocol, version 1, with the JSON codec, as far as the SDKs use it. */
#pragma once

#include "api/e2b/call.h"

#define CONNECT_MESSAGE_MAX (16 * MIB)

int connect_check_codec(Call *call);

/* Moves the first envelope of the call's input into its body. Returns 0 if it has not all come. */
int connect_take_message(Call *call);

/* What the client will wait, or NEVER. */
usec_t connect_timeout(const Call *call);

/* Begins the stream if need be. Consumes the message. */
void connect_send(Call *call, json_t *message);

/* Ends a stream, or answers a unary call that failed. */
void connect_finish(Call *call, int result);

typedef struct Pulse {
        usec_t deadline, ping_at;
} Pulse;

Pulse pulse_begin(const Call *call, usec_t grace);

/* Returns 1 if a keepalive is due. Fails if the client has gone, or its time is up. */
int pulse_check(Pulse *pulse, Call *call);

static inline usec_t pulse_next(const Pulse *pulse) {
        return MIN(pulse->deadline, pulse->ping_at);
}

int connect_time_is_up(Call *call);
