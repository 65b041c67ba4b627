/* refill.c: see refill.h. */
#include "worker/warm/refill.h"

#include <inttypes.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/base/text.h"
#include "worker/warm/spare.h"

#define REVIEW_DELAY (100 * MSEC)
#define WATCH_INTERVAL (5 * SEC)

#define PRESTARTED_DEFAULT 2
#define PRESTARTED_SNAPSHOTS 4

#define RESERVE_MIB_MIN 512
#define RESERVE_SHARE 20
#define SLOTS_FOR_EACH_START 8

/* An active guest keeps its own time, which drifts from the node's. */
#define AGE_MAX (15 * MINUTE)
#define CLOCK_STEP_MAX (100 * MSEC)

static double prestarted_vmms = PRESTARTED_DEFAULT, reserve_mib;

static int64_t memory_mib(const char *key) {
        int64_t kib = 0;

        (void) file_read_number(AT_FDCWD, "/proc/meminfo", key, &kib);
        return kib / (int64_t) KIB;
}

int stock_check_settings(void) {
        int64_t share = memory_mib("MemTotal:") / RESERVE_SHARE;

        reserve_mib = (double) MAX(RESERVE_MIB_MIN, share);
        int r = setting_number("SPACE_PRESTARTED_VMMS", 0, 1000, &prestarted_vmms);
        return r < 0 ? r : setting_number("SPACE_WARM_RESERVE_MIB", 0, 1 << 30, &reserve_mib);
}

static double memory_to_spare(void) {
        return (double) memory_mib("MemAvailable:") - reserve_mib;
}

/* Consumes the order. */
static void add_order(json_t *orders, json_t *order, Shape shape, int64_t count, const char *name) {
        const char *key = FORMAT("%s %" PRId64 " %" PRId64 " %" PRId64 " %s", field_text(order, "digest"),
                                 shape.vcpu, shape.memory_mib, shape.disk_mib, name);

        json_array_append_new(orders,
                              json_merge(json_merge(order, shape_to_json(shape)),
                                         json_pack("{ss sI}", "key", key, "count", (json_int_t) count)));
}

static int order_prestarted(Worker *worker, json_t *orders) {
        auto_json json_t *rows = NULL;

        int r = db_rows(
                worker->db, &rows,
                SQL("SELECT snapshots.*, digest FROM snapshots JOIN ("
                    " SELECT id, template_digest AS digest FROM snapshots WHERE sandbox_id IS NULL AND kit = $3 "
                    "  AND template_digest IN (SELECT digest FROM templates UNION ALL SELECT digest FROM builds) UNION "
                    " SELECT (manifest->>'image')::uuid, digest FROM builds WHERE state = 'ready' AND manifest @> '{\"has_memory\": true}'"
                    ") AS origins USING (id) WHERE node_id = $1 AND driver = $2 AND cpu = $4 AND ready AND NOT has_volume_slots "
                    "ORDER BY used_at DESC LIMIT $5",
                    worker->node.text, worker->driver->name, worker->kit, worker->cpu, PRESTARTED_SNAPSHOTS));
        for_each_item(row, rows)
                add_order(orders, json_pack("{sO sO}", "snapshot", row, "digest", field(row, "digest")),
                          shape_of(row), (int64_t) prestarted_vmms, field_text(row, "id"));
        return r;
}

/* Each pool in turn gets what the node has promised to no sandbox. */
static int order_warm(Worker *worker, json_t *orders) {
        auto_json json_t *rows = NULL, *node = NULL;

        int r = db_row(
                worker->db, &node,
                SQL("SELECT memory_mib - (SELECT coalesce(sum(memory_mib), 0) FROM resident_sandboxes WHERE node_id = $1)::bigint AS room "
                    "FROM nodes WHERE id = $1 AND NOT is_cordoned",
                    worker->node.text));
        if (r >= 0)
                r = db_rows(
                        worker->db, &rows,
                        SQL("SELECT * FROM warm_pool_releases WHERE size > $1 AND digest IS NOT NULL ORDER BY name",
                            0));

        int64_t room = MAX(field_int(node, "room"), 0);
        for_each_item(row, rows) {
                Shape shape = shape_wanted(field(row, "resources"), field(row, "manifest"));
                int64_t count = MIN(field_int(row, "size"), room / shape.memory_mib);

                room -= count * shape.memory_mib;
                add_order(orders,
                          json_merge(json_pick(row, "digest", "manifest"),
                                     json_pack("{sO}", "pool", field(row, "name"))),
                          shape, count, field_text(row, "name"));
        }
        return r;
}

static bool counts(const Spare *spare) {
        return !spare->is_taken && !spare->is_dismissed;
}

static json_t *order_of(const json_t *orders, const Spare *spare) {
        for_each_item(order, orders)
                if (field_is(order, "key", field_text(spare->order, "key")))
                        return order;
        return NULL;
}

/* Dismisses those that no order wants, and leaves in each order's count how many it lacks. */
static void take_stock(Worker *worker, const json_t *orders) {
        Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link) {
                json_t *order = counts(spare) ? order_of(orders, spare) : NULL;
                int64_t count = field_int(order, "count");

                if (count > 0)
                        json_object_set_new(order, "count", json_integer(count - 1));
                else if (counts(spare))
                        spare_dismiss(spare);
        }
}

static bool has_failed(const Worker *worker, const json_t *order) {
        const Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link)
                if (spare->state == SPARE_FAILED && field_is(order, "key", field_text(spare->order, "key")))
                        return true;
        return false;
}

static size_t count_starting(const Worker *worker) {
        const Spare *spare;
        size_t count = 0;

        LIST_FOREACH(spare, &worker->spares, link)
                count += spare->state == SPARE_STARTING;
        return count;
}

/* With a margin over the reserve, so that the pools do not fill and empty in turns. */
static bool may_start(const Worker *worker) {
        return count_starting(worker) <= worker->slots.limit / SLOTS_FOR_EACH_START &&
               worker->slots.taken < worker->slots.limit / 2 && memory_to_spare() > reserve_mib / 4 &&
               !pool_is_low(worker);
}

/* Returns 1 if some are still missing. */
static int restock(Worker *worker) {
        auto_json json_t *orders = json_array();
        bool is_short = false;

        int r = worker->trouble[0] ? 0 : order_prestarted(worker, orders);
        if (r >= 0 && !worker->trouble[0])
                r = order_warm(worker, orders);
        if (r < 0)
                return r;

        take_stock(worker, orders);
        for_each_item(order, orders) {
                int64_t missing = has_failed(worker, order) ? 0 : field_int(order, "count");

                for (; r >= 0 && missing > 0 && may_start(worker); missing--)
                        r = spare_start(worker, order);
                is_short |= missing > 0;
        }
        return r < 0 ? r : is_short;
}

/* Gives them all up if memory or storage is short, and replaces those whose clocks may be wrong. A spare
 * would let a create past the check of the pool that space-hostd makes when it starts a VMM. */
static void watch_over(Worker *worker) {
        bool is_pressed = memory_to_spare() < 0 || pool_is_low(worker), may_renew = true;
        usec_t time = monotonic(), offset = wall_clock() - time;
        Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link) {
                bool has_clock = field(spare->order, "pool") && spare->state == SPARE_READY;
                bool is_old = has_clock && may_renew && time - spare->ready_at > AGE_MAX;

                may_renew &= !is_old;
                if (is_pressed || is_old ||
                    (has_clock && llabs(offset - spare->clock_offset) > CLOCK_STEP_MAX))
                        spare_dismiss(spare);
        }
}

static void keep_stock(void *userdata) {
        Worker *worker = userdata;

        for (;;) {
                if (monotonic() >= worker->restock_at) {
                        worker->restock_at = NEVER;

                        int r = restock(worker);
                        if (r < 0)
                                log_errno(r, "Cannot keep spare VMs, and will try again");
                        if (r != 0)
                                worker->restock_at =
                                        MIN(worker->restock_at, after(r < 0 ? MINUTE : WATCH_INTERVAL));
                }
                watch_over(worker);

                usec_t next = LIST_EMPTY(&worker->spares) ? NEVER : after(WATCH_INTERVAL);
                (void) task_park(MIN(worker->restock_at, next));
        }
}

int stock_start(Worker *worker) {
        return task_spawn(keep_stock, worker, &worker->stock_task);
}

static void restock_by(Worker *worker, usec_t time) {
        if (time >= worker->restock_at)
                return;

        worker->restock_at = time;
        task_wake(worker->stock_task);
}

void stock_review(Worker *worker) {
        restock_by(worker, after(REVIEW_DELAY));
}

void stock_continue(Worker *worker) {
        restock_by(worker, 0);
}
