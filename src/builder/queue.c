/* queue.c: the builds wait in the database, and only one task for each organization waits at the semaphore.
 * That task picks a build when it has got a slot, so one that is deleted meanwhile leaves nothing here. */
#include "builder/queue.h"

#include "builder/build.h"
#include "lib/rack/rack.h"

#define RETRY_DELAY (5 * SEC)
#define ADMISSION_TIMEOUT (5 * SEC)

/* A condition on builds, where $1 is this node. A build with no recipe is a snapshot that space-api takes. */
#define IS_OURS " state = 'building' AND recipe IS NOT NULL AND node_id IS NOT DISTINCT FROM $1 "

typedef struct Turn {
        BuildQueue *queue;
        Uuid organization;
} Turn;

static void poke(BuildQueue *queue) {
        queue->has_news = true;
        task_wake(queue->task);
}

/* Returns 1 and the organization's oldest build that does not run yet, or 0. */
static int pick_build(const Turn *turn, Uuid *ret) {
        Db *db = turn->queue->service->db;
        auto_json json_t *running = json_copy(turn->queue->running), *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT id FROM builds WHERE" IS_OURS "AND organization_id = $2 "
                           " AND NOT $3::jsonb ? id::text ORDER BY id LIMIT 1",
                           rack_own_node(), turn->organization.text, running));
        if (r <= 0)
                return r;

        r = uuid_parse(field_text(row, "id"), ret);
        return r < 0 ? r : db_exec(db, SQL("UPDATE builds SET is_queued = false WHERE id = $1", ret->text));
}

static void take_turn(void *userdata) {
        auto_free Turn *turn = userdata;
        BuildQueue *queue = turn->queue;
        auto_permit Permit slot = {};
        Uuid id;

        /* If this task has to wait for its slot, the queue's task finds it so and tells the builds. */
        task_set_party(task_current(), turn->organization.text);
        poke(queue);

        int r = semaphore_acquire(&queue->slots, NEVER, &slot);
        if (r >= 0)
                r = pick_build(turn, &id);
        if (r > 0 && json_object_set_new(queue->running, id.text, json_true()) < 0)
                r = -ENOMEM;
        if (r < 0)
                task_sleep(RETRY_DELAY);

        json_object_del(queue->lined_up, turn->organization.text);
        poke(queue);
        if (r <= 0)
                return;

        build_run(queue->service, id.text);
        json_object_del(queue->running, id.text);
        poke(queue);
}

static int line_up(BuildQueue *queue, const char *organization) {
        auto_free Turn *turn = calloc(1, sizeof(Turn));

        int r = turn ? uuid_parse(organization, &turn->organization) : -ENOMEM;
        if (r >= 0)
                r = json_object_set_new(queue->lined_up, organization, json_true()) < 0
                            ? -ENOMEM
                            : task_spawn(take_turn, turn, NULL);
        if (r < 0) {
                json_object_del(queue->lined_up, organization);
                return r;
        }

        TAKE_PTR(turn)->queue = queue;
        return 0;
}

/* Every client shows a build's log, so its first line says why nothing else comes. The lock keeps the build
 * from starting, and numbering its own lines, before this one is committed. */
static int announce_wait(BuildQueue *queue, const char *organization) {
        return db_exec(
                queue->service->db,
                SQL("INSERT INTO build_logs (build_id, sequence, level, step, message) "
                    "SELECT id, 1, 'info', 'queue', 'The build is queued until the node has a slot for it' "
                    "FROM builds WHERE" IS_OURS "AND organization_id = $2 AND is_queued "
                    " AND NOT EXISTS (SELECT FROM build_logs WHERE build_id = builds.id) FOR SHARE "
                    "ON CONFLICT DO NOTHING RETURNING pg_notify('sandbox_changed', build_id::text)",
                    rack_own_node(), organization));
}

static int survey(BuildQueue *queue) {
        auto_json json_t *rows = NULL;

        int r = db_rows(queue->service->db, &rows,
                        SQL("SELECT organization_id FROM builds WHERE" IS_OURS "AND NOT $2::jsonb ? id::text "
                            "GROUP BY organization_id ORDER BY min(created_at)",
                            rack_own_node(), queue->running));
        for_each_item(row, rows) {
                const char *organization = field_text(row, "organization_id");

                if (r >= 0 && !field(queue->lined_up, organization))
                        r = line_up(queue, organization);
                else if (r >= 0 && fair_queue_count(&queue->slots.waiting, organization) > 0)
                        r = announce_wait(queue, organization);
        }
        return r;
}

static void serve(void *userdata) {
        BuildQueue *queue = userdata;

        for (;;) {
                queue->has_news = false;
                while (survey(queue) < 0)
                        task_sleep(RETRY_DELAY);

                /* An organization that is lined up and not waiting at the semaphore is about to start a
                 * build. */
                if (!queue->has_news && json_object_size(queue->lined_up) == queue->slots.waiting.size)
                        wait_list_signal(&queue->admitters, NULL);
                while (!queue->has_news)
                        (void) task_park(NEVER);
        }
}

void build_queue_admit(BuildQueue *queue) {
        auto_waiter Waiter waiter = {};

        waiter_join(&waiter, &queue->admitters, "");
        poke(queue);
        (void) waiter_wait(&waiter, after(ADMISSION_TIMEOUT));
}

int build_queue_start(BuildQueue *queue, Service *service) {
        size_t open_slots = (size_t) MAX(sysconf(_SC_NPROCESSORS_ONLN) / 2, 2),
               reserved = MAX(open_slots / 4, 1);

        *queue = (BuildQueue) { .service = service,
                                .slots = { .limit = open_slots + reserved, .reserved = reserved },
                                .running = json_object(),
                                .lined_up = json_object() };
        if (!queue->running || !queue->lined_up)
                return -ENOMEM;

        /* What an earlier builder was running starts again, and may have to wait for that. */
        int r = db_exec(service->db,
                        SQL("UPDATE builds SET is_queued = true WHERE" IS_OURS, rack_own_node()));
        return r < 0 ? r : task_spawn(serve, queue, &queue->task);
}
