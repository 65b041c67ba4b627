/* output.h: the recent output of one process, as numbered chunks that a reader can come back to.
 * Zero-initialised, it is empty. Chunks are numbered from 1; the oldest are dropped first. */
#pragma once

#include "lib/agent/protocol.h"

typedef struct Chunk {
        FrameType stream;
        uint64_t position; /* The cost of all earlier chunks, dropped ones included. */
        size_t size;
        char data[];
} Chunk;

typedef struct Output {
        Buffer chunks; /* Of Chunk pointers. */
        int64_t dropped, last_seq;
        uint64_t position;
} Output;

void output_done(Output *output);
int output_append(Output *output, FrameType stream, const void *data, size_t size);

/* Returns NULL if that chunk has been dropped or is still to come. */
const Chunk *output_get(const Output *output, int64_t seq);

/* Returns the cost, which is the memory held, of the chunks after that one. After 0 means all of them. */
size_t output_cost_after(const Output *output, int64_t seq);

/* Drops chunks, none later than last_droppable, until the cost is at most max_cost. */
void output_trim(Output *output, size_t max_cost, int64_t last_droppable);
