/* ranges.c: builds arrays of ranges, and picks from them by size. */
#include "hostd/pool/ranges.h"

int ranges_append(Buffer *ranges, FileRange range) {
        FileRange *last = ranges->size > 0 ? ranges_begin(ranges) + ranges_count(ranges) - 1 : NULL;

        if (!last || range_end(*last) != range.offset)
                return buffer_append(ranges, &range, sizeof(range));

        last->size += range.size;
        return 0;
}

static int by_offset(const void *left, const void *right) {
        const FileRange *a = left, *b = right;

        return (a->offset > b->offset) - (a->offset < b->offset);
}

static int smallest_first(const void *left, const void *right) {
        const FileRange *a = left, *b = right;

        return (a->size > b->size) - (a->size < b->size) ?: by_offset(a, b);
}

static int largest_first(const void *left, const void *right) {
        return -smallest_first(left, right);
}

static void sort(Buffer *ranges, int (*compare)(const void *, const void *)) {
        if (ranges->size > 0)
                qsort(ranges_begin(ranges), ranges_count(ranges), sizeof(FileRange), compare);
}

static void keep_first(Buffer *ranges, size_t count) {
        ranges->size = count * sizeof(FileRange);
        sort(ranges, by_offset);
}

void ranges_keep_largest(Buffer *ranges, size_t count_max, uint64_t size_min) {
        size_t count = 0;

        sort(ranges, largest_first);
        while (count < MIN(ranges_count(ranges), count_max) && ranges_begin(ranges)[count].size >= size_min)
                count++;
        keep_first(ranges, count);
}

void ranges_keep_smallest(Buffer *ranges, uint64_t total_max) {
        size_t count = 0;

        sort(ranges, smallest_first);
        while (count < ranges_count(ranges) && ranges_begin(ranges)[count].size <= total_max)
                total_max -= ranges_begin(ranges)[count++].size;
        keep_first(ranges, count);
}
