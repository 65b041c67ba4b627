/* pool_scrub.c: reads the whole pool at a pace that leaves its disks to the sandboxes and the database. */
#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"

/* The pace is in bytes a second for each disk. A large disk goes faster, so as to end within the span. */
#define PACE_MIN (32 * (int64_t) MIB)
#define SPAN (3 * DAY)

/* Until a disk that missed writes is repaired, some data has only one copy. */
#define REPAIR_FACTOR 8

static int64_t choose_pace(const json_t *pool) {
        int64_t pace = PACE_MIN;

        for_each_item(member, field(pool, "members"))
                pace = MAX(pace, field_int(member, "size_bytes") / (SPAN / SEC));
        return pool_needs_repair(pool) ? pace * REPAIR_FACTOR : pace;
}

int pool_scrub(Fault *fault) {
        auto_json json_t *pool = pool_describe();
        bool is_whole = !pool_lacks_a_disk(pool);

        if (!pool)
                return fail(fault, FAULT_PRECONDITION, "the pool is not mounted");

        mirror_begin_check();

        /* The idle class alone would not do, since NVMe disks have no scheduler that knows it. */
        int r = RUN(fault, "btrfs", "scrub", "start", "-B", "-c", "3", "--limit",
                    FORMAT("%" PRId64, choose_pace(pool)), POOL);
        if (r >= 0 && is_whole && field_bool(pool, "mirror"))
                r = pool_complete_mirror(fault);
        if (r >= 0 && is_whole && file_exists(POOL_STALE_FLAG)) {
                (void) ATTEMPT("btrfs", "device", "stats", "--reset", POOL);
                (void) file_remove(POOL_STALE_FLAG);
        }

        Timestamp now = timestamp_format(wall_clock());
        auto_json json_t *result =
                json_pack("{ss ss?}", "ended_at", now.text, "error", r < 0 ? fault->message : NULL);
        (void) file_replace_json(LAST_SCRUB_FILE, result);
        return r;
}
