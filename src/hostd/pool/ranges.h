/* ranges.h: arrays of ranges of a file, each held in a Buffer. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

typedef struct FileRange {
        uint64_t offset, size;
} FileRange;

static inline uint64_t range_end(FileRange range) {
        return range.offset + range.size;
}

static inline FileRange *ranges_begin(const Buffer *ranges) {
        return (void *) ranges->memory;
}

static inline size_t ranges_count(const Buffer *ranges) {
        return ranges->size / sizeof(FileRange);
}

/* Adds a range at the end, as a part of the last one if it begins where that ends. */
int ranges_append(Buffer *ranges, FileRange range);

/* Both drop ranges, and leave the rest in the order of their offsets. */
void ranges_keep_largest(Buffer *ranges, size_t count_max, uint64_t size_min);
void ranges_keep_smallest(Buffer *ranges, uint64_t total_max);
