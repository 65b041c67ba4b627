/* memory.c: records and fetches a VM's working set, and finds the memory that it shares with its base.
 * memory.h explains why. */
#include "hostd/vmm/memory.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "hostd/pool/extents.h"
#include "hostd/pool/pool.h"
#include "hostd/vmm/overlay.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"

/* Of a larger working set the shortest runs are kept, since reading around a page serves a long run well. */
#define WORKING_SET_MAX (64 * (uint64_t) MIB)
#define PAGE (4 * (uint64_t) KIB)

/* A guest that uses every other page of a large memory must not make the list as large. */
#define RUNS_MAX ((size_t) 1 << 20)
#define RUNS_PER_SCAN 1024

/* The kernel cuts a larger request short. */
#define READ_AHEAD_MAX (2 * (uint64_t) MIB)

typedef struct Mapping {
        uint64_t start, end, offset;
} Mapping;

static int add_resident(int pagemap, Mapping mapping, Buffer *ranges) {
        struct page_region runs[RUNS_PER_SCAN];
        struct pm_scan_arg scan = { .size = sizeof(scan),
                                    .start = mapping.start,
                                    .end = mapping.end,
                                    .vec = (uintptr_t) runs,
                                    .vec_len = RUNS_PER_SCAN,
                                    .category_mask = PAGE_IS_PRESENT,
                                    .return_mask = PAGE_IS_PRESENT };
        int r = 0;

        for (; r >= 0 && scan.start < scan.end && ranges_count(ranges) < RUNS_MAX;
             scan.start = scan.walk_end) {
                int count = r = checked(ioctl(pagemap, PAGEMAP_SCAN, &scan));

                for (int i = 0; r >= 0 && i < count; i++)
                        r = ranges_append(ranges,
                                          (FileRange) { runs[i].start - mapping.start + mapping.offset,
                                                        runs[i].end - runs[i].start });
        }
        return MIN(r, 0);
}

/* A line of maps is "start-end permissions offset device inode path". */
static Mapping parse_mapping(const char *line) {
        Mapping mapping;
        char *rest;

        mapping.start = strtoull(line, &rest, 16);
        mapping.end = strtoull(rest + 1, &rest, 16);
        mapping.offset = strtoull(rest + strlen(" rw-p "), NULL, 16);
        return mapping;
}

int memory_list_resident(pid_t process, Buffer *ranges) {
        auto_fd int pagemap = checked(open(FORMAT("/proc/%d/pagemap", process), O_RDONLY | O_CLOEXEC));
        auto_buffer Buffer maps = {};
        Mapping last = {};

        int r = pagemap < 0 ? pagemap : file_load(FORMAT("/proc/%d/maps", process), 16 * MIB, &maps);
        for (char *rest = maps.memory, *line; r >= 0 && (line = strsep(&rest, "\n")) && line[0];) {
                Mapping mapping = parse_mapping(line);
                const char *path = strchr(line, '/');

                /* Firecracker puts anonymous memory in the place of pages that its guest has freed. */
                if (!path && mapping.start == last.end)
                        mapping.offset = last.offset + (last.end - last.start);
                else if (!path || (!strstr(path, JAIL_MEMORY) && !strstr(path, JAIL_BASE_MEMORY)))
                        continue;

                r = add_resident(pagemap, mapping, ranges);
                last = mapping;
        }
        return r;
}

int memory_record_working_set(const char *machine, pid_t vmm) {
        auto_fd int file = checked(open(POOL_PATH("machines", machine, WORKING_SET_FILE),
                                        O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
        auto_buffer Buffer ranges = {};

        int r = file < 0 ? file : memory_list_resident(vmm, &ranges);
        if (r < 0)
                return r;

        ranges_keep_smallest(&ranges, WORKING_SET_MAX);
        return write_all(file, buffer_data(&ranges), ranges.size);
}

/* Asks for each part of the range from the file that the VMM will map it from. The index passes over the
 * shared ranges before it. */
static void fetch(FileRange range, const Buffer *shared, size_t *index, int own, int base) {
        const FileRange *all = ranges_begin(shared);

        for (uint64_t offset = range.offset, end; offset < range_end(range); offset = end) {
                while (*index < ranges_count(shared) && range_end(all[*index]) <= offset)
                        ++*index;

                bool has_next = *index < ranges_count(shared),
                     is_shared = has_next && all[*index].offset <= offset;
                end = MIN(range_end(range), offset + READ_AHEAD_MAX);
                if (has_next)
                        end = MIN(end, is_shared ? range_end(all[*index]) : all[*index].offset);
                (void) readahead(is_shared ? base : own, (off_t) offset, end - offset);
        }
}

/* The record may have come from a rack's store or a backup, so it is held to its bounds again. */
static void fetch_working_set(const LaunchSpec *spec, const Buffer *shared, int own, int base) {
        auto_buffer Buffer ranges = {};
        size_t index = 0;

        if (file_load(POOL_PATH("snapshots", spec->snapshot, WORKING_SET_FILE),
                      WORKING_SET_MAX / PAGE * sizeof(FileRange), &ranges) < 0)
                return;

        ranges_keep_smallest(&ranges, WORKING_SET_MAX);
        for (size_t i = 0; i < ranges_count(&ranges); i++)
                if (ranges_begin(&ranges)[i].offset < (uint64_t) spec->memory_mib * MIB)
                        fetch(ranges_begin(&ranges)[i], shared, &index, own, base);
}

static int open_memory(const char *snapshot) {
        return checked(
                open(POOL_PATH("snapshots", snapshot, JAIL_MEMORY), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
}

void memory_prepare(LaunchSpec *spec) {
        auto_fd int own = open_memory(spec->snapshot),
                    base = spec->base.text[0] ? open_memory(spec->base.text) : -ENOENT;
        auto_buffer Buffer shared = {};

        if (own >= 0 && base >= 0 && extents_in_common(own, base, &shared) >= 0) {
                ranges_keep_largest(&shared, OVERLAY_RANGES_MAX, SHARED_RANGE_MIN);
                spec->shares_base =
                        shared.size > 0 && write_all(spec->overlay, buffer_data(&shared), shared.size) >= 0;
        }
        if (!spec->shares_base)
                shared.size = 0;
        if (own >= 0)
                fetch_working_set(spec, &shared, own, base);
}
