/* output.c: a queue of output chunks that knows how much memory any tail of it holds. */
#include "agent/process/output.h"

/* Each chunk costs this much on top of its data, so that a million one-byte writes count for the memory that
 * they take. */
#define CHUNK_OVERHEAD 64

static Chunk *chunk_at(const Output *output, int64_t seq) {
        if (seq <= output->dropped || seq > output->last_seq)
                return NULL;

        Chunk *chunk;
        memcpy(&chunk, buffer_data(&output->chunks) + (seq - output->dropped - 1) * sizeof(Chunk *),
               sizeof(Chunk *));
        return chunk;
}

const Chunk *output_get(const Output *output, int64_t seq) {
        return chunk_at(output, seq);
}

int output_append(Output *output, FrameType stream, const void *data, size_t size) {
        /* The room is doubled, or else a full queue would be moved to the front of its buffer for every
         * chunk. */
        if (output->chunks.start + output->chunks.size == output->chunks.capacity &&
            !buffer_reserve(&output->chunks, output->chunks.size))
                return -ENOMEM;

        auto_free Chunk *chunk = malloc(sizeof(Chunk) + size);
        if (!chunk)
                return -ENOMEM;

        *chunk = (Chunk) { .stream = stream, .position = output->position, .size = size };
        memcpy(chunk->data, data, size);
        int r = buffer_append(&output->chunks, &chunk, sizeof(Chunk *));
        if (r < 0)
                return r;

        TAKE_PTR(chunk);
        output->position += size + CHUNK_OVERHEAD;
        output->last_seq++;
        return 0;
}

size_t output_cost_after(const Output *output, int64_t seq) {
        const Chunk *next = chunk_at(output, MAX(seq, output->dropped) + 1);
        return next ? output->position - next->position : 0;
}

void output_trim(Output *output, size_t max_cost, int64_t last_droppable) {
        while (output->dropped < MIN(last_droppable, output->last_seq) &&
               output_cost_after(output, 0) > max_cost) {
                free(chunk_at(output, output->dropped + 1));
                buffer_consume(&output->chunks, sizeof(Chunk *));
                output->dropped++;
        }
        if (output->chunks.size == 0)
                buffer_done(&output->chunks);
}

void output_done(Output *output) {
        output_trim(output, 0, output->last_seq);
}
