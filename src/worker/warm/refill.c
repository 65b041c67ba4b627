/* refill.c: one task that compares the spares there are with those there should be.
 *
 * Each round reads the targets from the database, dismisses the spares that no target wants, and starts as
 * many of the missing ones as the node can take just now. Between rounds the task watches memory and the
 * clock. */
#include "worker/warm/refill.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/base/text.h"
#include "worker/warm/spare.h"

#define REFILL_DELAY (100 * MSEC)
#define WATCH_INTERVAL (5 * SEC)

/* A burst of creates uses the waiting VMMs up, and a larger machine gets larger bursts. */
#define CPUS_FOR_EACH_PRESTARTED 4
#define PRESTARTED_MIN 2
#define PRESTARTED_MAX 32
#define PRESTARTED_SNAPSHOTS 4

/* What a demand cannot have as warm VMs it gets as waiting VMMs, up to this many times the usual number. */
#define PRESTARTED_GROWTH_MAX 4
#define DEMAND_PERCENT 25

#define RESERVE_MIB_MIN 512
#define RESERVE_SHARE 20
#define SLOTS_FOR_EACH_START 8

/* An active guest keeps its own time, which drifts from the node's. */
#define AGE_MAX (15 * MINUTE)
#define CLOCK_STEP_MAX (100 * MSEC)

typedef struct Target {
        SpareSpec spec;
        int64_t missing; /* At first the number that there should be. */
} Target;

typedef struct Targets {
        Target *items;
        size_t count;
        int64_t room_mib; /* The memory that is promised neither to a sandbox nor to a target. */
} Targets;

static double prestarted_vmms, reserve_mib, demand_percent = DEMAND_PERCENT;

static int64_t memory_mib(const char *key) {
        int64_t kib = 0;

        (void) file_read_number(AT_FDCWD, "/proc/meminfo", key, &kib);
        return kib / (int64_t) KIB;
}

int refill_check_settings(void) {
        int64_t share = memory_mib("MemTotal:") / RESERVE_SHARE;
        long vmms = sysconf(_SC_NPROCESSORS_ONLN) / CPUS_FOR_EACH_PRESTARTED;

        prestarted_vmms = (double) CLAMP(vmms, PRESTARTED_MIN, PRESTARTED_MAX);
        reserve_mib = (double) MAX(RESERVE_MIB_MIN, share);
        int r = setting_number("SPACE_PRESTARTED_VMMS", 0, 1000, &prestarted_vmms);
        if (r >= 0)
                r = setting_number("SPACE_WARM_DEMAND_PERCENT", 0, 100, &demand_percent);
        return r < 0 ? r : setting_number("SPACE_WARM_RESERVE_MIB", 0, 1 << 30, &reserve_mib);
}

static double memory_to_spare(void) {
        return (double) memory_mib("MemAvailable:") - reserve_mib;
}

static void targets_done(Targets *targets) {
        for (size_t i = 0; i < targets->count; i++)
                spare_spec_done(&targets->items[i].spec);
        free(targets->items);
}

/* Adds a target for a row that has the template's digest. The caller fills in the rest. */
static Target *add_target(Targets *targets, json_t *row) {
        Target *items = reallocarray(targets->items, targets->count + 1, sizeof(Target));
        if (!items)
                return NULL;

        targets->items = items;
        items[targets->count] =
                (Target) { .spec = { .row = json_incref(row), .digest = field_text(row, "digest") } };
        return &items[targets->count++];
}

/* A guest whose template has processes of its own cannot be activated beforehand: they would run, with no
 * tenant's environment and no network policy. */
static SpareStage furthest_stage(const json_t *manifest) {
        return field(manifest, "apps") || field_bool(manifest, "has_memory") ? SPARE_RESTORED : SPARE_ACTIVE;
}

/* The warm pools share the memory that the node has promised to no sandbox, in the order of their names. A
 * cordoned node has none for them. */
static int add_warm_pool_targets(Worker *worker, Targets *targets) {
        auto_json json_t *rows = NULL, *node = NULL;

        int r = db_row(worker->db, &node,
                       SQL("SELECT memory_mib - (SELECT coalesce(sum(memory_mib), 0) FROM resident_sandboxes "
                           "  WHERE node_id = $1)::bigint AS room "
                           "FROM nodes WHERE id = $1 AND NOT is_cordoned",
                           worker->node.text));
        if (r >= 0)
                r = db_rows(worker->db, &rows,
                            SQL("SELECT * FROM warm_pool_releases WHERE size > $1 AND digest IS NOT NULL "
                                "ORDER BY name",
                                0));

        targets->room_mib = MAX(field_int(node, "room"), 0);
        for_each_item(row, rows) {
                Target *target = add_target(targets, row);
                if (!target)
                        return -ENOMEM;

                SpareSpec *spec = &target->spec;
                spec->pool = field_text(row, "name");
                spec->manifest = field(row, "manifest");
                spec->shape = shape_wanted(field(row, "resources"), spec->manifest);
                spec->stage = furthest_stage(spec->manifest);
                target->missing = MIN(field_int(row, "size"), targets->room_mib / spec->shape.memory_mib);
                targets->room_mib -= target->missing * spec->shape.memory_mib;
        }
        return r;
}

/* Gives the snapshots that are in demand, with their templates' manifests, and then those that were used
 * last. The candidates are the bases of current templates, and the captures of templates that have memory. */
static int list_snapshots(Worker *worker, json_t **rows) {
        auto_json json_t *demanded = json_array();

        for (size_t i = 0; i < DEMANDS_MAX; i++)
                if (worker->demands.all[i].size > 0)
                        json_array_append_new(demanded, json_string(worker->demands.all[i].snapshot.text));

        return db_rows(
                worker->db, rows,
                SQL("SELECT snapshots.*, digest, manifest, is_shared FROM snapshots JOIN ("
                    " SELECT id, template_digest AS digest FROM snapshots "
                    " WHERE kind = 'base' AND kit = $3 AND template_digest IN ("
                    "  SELECT digest FROM templates UNION ALL SELECT digest FROM builds) "
                    " UNION "
                    " SELECT (manifest->>'image')::uuid, digest FROM builds "
                    " WHERE state = 'ready' AND manifest @> '{\"has_memory\": true}'"
                    ") AS origins USING (id) LEFT JOIN LATERAL ("
                    " SELECT manifest, organization_id IS NULL AS is_shared FROM releases "
                    " WHERE $7::jsonb ? origins.id::text AND digest = origins.digest ORDER BY is_shared DESC LIMIT 1"
                    ") AS demanded ON true "
                    "WHERE node_id = $1 AND driver = $2 AND cpu = $4 AND ready AND NOT has_volume_slots "
                    " AND coalesce(cpu_features <@ $6, true) ORDER BY manifest IS NULL, used_at DESC LIMIT $5",
                    worker->node.text, worker->driver->name, worker->kit, worker->cpu,
                    PRESTARTED_SNAPSHOTS + (int64_t) json_array_size(demanded), worker->cpu_features,
                    demanded));
}

static int add_snapshot_target(Targets *targets, json_t *row, SpareStage stage, int64_t size) {
        Target *target = add_target(targets, row);

        int r = target ? snapshot_decode(row, &target->spec.snapshot) : -ENOMEM;
        if (r < 0)
                return r;

        target->spec.shape = target->spec.snapshot.shape;
        target->spec.stage = stage;
        target->spec.manifest = stage == SPARE_PRESTARTED ? NULL : field(row, "manifest");
        target->missing = size;
        return 0;
}

/* The activation runs a template's programs, so only an operator's pool takes a tenant's template that far.
 */
static int add_snapshot_targets(Worker *worker, Targets *targets) {
        Claim claims[PRESTARTED_SNAPSHOTS + DEMANDS_MAX];
        auto_json json_t *rows = NULL;

        int r = list_snapshots(worker, &rows);
        size_t count = MIN(json_array_size(rows), ELEMENTSOF(claims));
        for (size_t i = 0; i < count; i++) {
                const json_t *row = json_array_get(rows, i);

                claims[i] = (Claim) { .memory_mib = field_int(row, "memory_mib") };
                if (field(row, "manifest"))
                        claims[i].wanted = demands_size(&worker->demands, field_text(row, "id"));
        }
        claims_settle(claims, count, targets->room_mib * (int64_t) demand_percent / 100);

        for (size_t i = 0; r >= 0 && i < count; i++) {
                json_t *row = json_array_get(rows, i);
                SpareStage stage = field_bool(row, "is_shared") ? furthest_stage(field(row, "manifest"))
                                                                : SPARE_RESTORED;
                int64_t usual = (int64_t) prestarted_vmms, unmet = claims[i].wanted - claims[i].granted;

                r = add_snapshot_target(targets, row, SPARE_PRESTARTED,
                                        CLAMP(unmet, usual, PRESTARTED_GROWTH_MAX * usual));
                if (r >= 0 && claims[i].granted > 0)
                        r = add_snapshot_target(targets, row, stage, claims[i].granted);
        }
        return r;
}

static Target *target_of(const Targets *targets, const Spare *spare) {
        for (size_t i = 0; i < targets->count; i++)
                if (spare_spec_equal(&targets->items[i].spec, &spare->spec))
                        return &targets->items[i];
        return NULL;
}

/* Counts each spare towards its target, and dismisses those that are too many or have none. */
static void count_spares(Worker *worker, const Targets *targets) {
        Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link) {
                if (spare->is_taken || spare->is_dismissed)
                        continue;

                Target *target = target_of(targets, spare);
                if (target && target->missing > 0)
                        target->missing--;
                else
                        spare_dismiss(spare);
        }
}

static bool has_failed_lately(const Worker *worker, const SpareSpec *spec) {
        const Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link)
                if (spare->status == SPARE_HAS_FAILED && spare_spec_equal(&spare->spec, spec))
                        return true;
        return false;
}

static size_t count_preparing(const Worker *worker) {
        const Spare *spare;
        size_t count = 0;

        LIST_FOREACH(spare, &worker->spares, link)
                count += spare->status == SPARE_IS_PREPARING;
        return count;
}

/* Spares leave most of the worker's slots to operations. They also need a margin over the reserve of memory,
 * so that they are not started and given up in turns. */
static bool may_start(const Worker *worker) {
        return count_preparing(worker) <= worker->slots.limit / SLOTS_FOR_EACH_START &&
               worker->slots.taken < worker->slots.limit / 2 && memory_to_spare() > reserve_mib / 4 &&
               !pool_is_low(worker);
}

/* This and refill() return 1 if some spares are still missing. */
static int start_missing(Worker *worker, const Targets *targets, bool prestarted) {
        for (size_t n = 0; n < targets->count; n++) {
                const Target *target = &targets->items[n];

                if ((target->spec.stage == SPARE_PRESTARTED) != prestarted ||
                    has_failed_lately(worker, &target->spec))
                        continue;

                for (int64_t i = 0; i < target->missing; i++) {
                        if (!may_start(worker))
                                return 1;

                        int r = spare_start(worker, &target->spec);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

static int refill(Worker *worker) {
        auto_cleanup(targets_done) Targets targets = {};

        /* A node that cannot boot a guest has no targets. */
        int r = worker->boot_failure[0] ? 0 : add_warm_pool_targets(worker, &targets);
        if (r >= 0 && !worker->boot_failure[0])
                r = add_snapshot_targets(worker, &targets);
        if (r < 0)
                return r;

        /* Waiting VMMs are quick to make, so they go first. */
        count_spares(worker, &targets);
        r = start_missing(worker, &targets, true);
        return r == 0 ? start_missing(worker, &targets, false) : r;
}

/* Dismisses every spare if memory or storage is short: a spare would let a create past the check of the pool
 * that space-hostd makes when it starts a VMM. Also dismisses the guests whose clocks may be wrong, which is
 * all of them after a step of the node's clock, and one at a time for age. */
static void dismiss_unfit_spares(Worker *worker) {
        bool is_short = memory_to_spare() < 0 || pool_is_low(worker), may_renew = true;
        usec_t time = monotonic(), offset = wall_clock() - time;
        Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link) {
                bool has_clock = spare->spec.stage == SPARE_ACTIVE && spare->status == SPARE_IS_READY;
                bool is_old = has_clock && may_renew && time - spare->ready_at > AGE_MAX;

                may_renew &= !is_old;
                if (is_short || is_old || (has_clock && llabs(offset - spare->clock_offset) > CLOCK_STEP_MAX))
                        spare_dismiss(spare);
        }
}

static void run(void *userdata) {
        Worker *worker = userdata;

        for (;;) {
                if (monotonic() >= worker->refill_at) {
                        worker->refill_at = demands_age(&worker->demands, monotonic());

                        int r = refill(worker);
                        if (r < 0)
                                log_errno(r, "Cannot keep spare VMs, and will try again");
                        if (r != 0)
                                worker->refill_at =
                                        MIN(worker->refill_at, after(r < 0 ? MINUTE : WATCH_INTERVAL));
                }
                dismiss_unfit_spares(worker);

                usec_t next = LIST_EMPTY(&worker->spares) ? NEVER : after(WATCH_INTERVAL);
                (void) task_park(MIN(worker->refill_at, next));
        }
}

int refill_start(Worker *worker) {
        return task_spawn(run, worker, &worker->refill_task);
}

static void refill_by(Worker *worker, usec_t time) {
        if (time >= worker->refill_at)
                return;

        worker->refill_at = time;
        task_wake(worker->refill_task);
}

void refill_soon(Worker *worker) {
        refill_by(worker, after(REFILL_DELAY));
}

void refill_now(Worker *worker) {
        refill_by(worker, 0);
}

/* A create that passes a warm VM over, as it may ask to, has not missed one. */
static bool has_warm_spare(const Worker *worker, const Uuid *snapshot) {
        const Spare *spare;

        LIST_FOREACH(spare, &worker->spares, link)
                if (spare->status == SPARE_IS_READY && !spare->is_taken && !spare->is_dismissed &&
                    spare->spec.stage != SPARE_PRESTARTED && streq(spare->snapshot.text, snapshot->text))
                        return true;
        return false;
}

void refill_note_create(Worker *worker, const Uuid *snapshot, bool is_warm) {
        if (demand_percent > 0)
                demands_note_create(&worker->demands, snapshot, !is_warm && !has_warm_spare(worker, snapshot),
                                    monotonic());
}
