/* exits.c: claims the commands that are due, and asks their guests about them. An answer ends the command's
 * entry in the record, and closes its session if no client is there to see the exit. */
#include "lib/service/activity/exits.h"

#include "lib/service/activity/recorder.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/session.h"

#define VISITS_MAX 32
#define VISIT_TIMEOUT (5 * SEC) /* For all the commands of one sandbox. */

/* The record is searched often for as long as commands start or are due, and rarely otherwise. */
#define BUSY_INTERVAL (500 * MSEC)
#define IDLE_INTERVAL (10 * SEC)
#define BUSY_TIME (20 * SEC)

/* A process has one space-api, and so one of these. */
static struct {
        Service *service;
        Db *db;
        Task *task;
        _Atomic usec_t busy_until; /* The only member that other loops change. */
        usec_t sessions_due;
        size_t visits;
} watcher;

/* Consumes the fields. */
static void record_end(Service *service, const Sandbox *sandbox, const char *process_id, json_t *fields) {
        auto_json json_t *owned = fields;
        Uuid id;

        if (uuid_parse(process_id + session_prefix_length(process_id), &id) >= 0)
                (void) recorder_add(
                        service->recorder,
                        json_merge(json_pack("{ss ss ss}", "id", id.text, "sandbox_id", sandbox->id.text,
                                             "organization_id", sandbox->organization.text),
                                   TAKE_PTR(owned)));
}

static bool reports_exit(const json_t *report) {
        return STR_IN_SET(field_text(report, "status"), "exited", "signaled", "timed_out");
}

void exits_record(Service *service, const Sandbox *sandbox, const char *process_id, const json_t *report) {
        const char *status = field_text(report, "status");
        usec_t now = wall_clock();

        if (reports_exit(report))
                record_end(service, sandbox, process_id,
                           json_pack("{ss si so}", "outcome", status, "exit_code",
                                     (int) (field_int(report, "exit_code") & 0xff), "ended_at",
                                     time_to_json(CLAMP(field_int_or(report, "ended_usec", now), 0, now))));
}

/* The commands of E2B and MCP have IDs of the same form but no session, and then this changes nothing. */
static void close_session(const char *process_id, bool has_exited) {
        Uuid id;

        if (uuid_parse(process_id + session_prefix_length(process_id), &id) >= 0)
                (void) db_exec(watcher.db, SQL("SELECT close_unread_session($1, $2)", id.text, has_exited));
}

static int ask_about(const Sandbox *sandbox, const char *process_id, usec_t deadline) {
        auto_json json_t *arguments = json_pack("{ss}", "process_id", process_id), *reply = NULL;
        auto_agent_link AgentLink link = AGENT_LINK_INIT;

        int r = arguments ? guest_send(NULL, &link, sandbox, "get", arguments, deadline) : -ENOMEM;
        if (r >= 0)
                r = agent_receive(&link, deadline, &reply);
        if (r >= 0)
                exits_record(watcher.service, sandbox, process_id, reply);
        if (r >= 0 && reports_exit(reply))
                close_session(process_id, true);
        if (!field_is(reply, "error", "not_found"))
                return r;

        record_end(watcher.service, sandbox, process_id,
                   json_pack("{ss s{ss}}", "outcome", "unknown", "details", "reason", "process_gone"));
        close_session(process_id, false);
        return 0;
}

/* A guest that does not answer is asked again when its commands are next due. */
static void visit(void *userdata) {
        auto_json json_t *claim = userdata;
        auto_sandbox Sandbox sandbox = {};

        if (sandbox_fetch(watcher.db, &sandbox,
                          SQL("SELECT " SANDBOX_SUMMARY " FROM sandboxes WHERE id = $1",
                              field_text(claim, "sandbox"))) > 0 &&
            sandbox_takes_calls(&sandbox)) {
                usec_t deadline = after(VISIT_TIMEOUT);
                int r = 0;

                for_each_text(process_id, field(claim, "processes"))
                        r = r < 0 ? r : ask_about(&sandbox, process_id, deadline);
        }

        watcher.visits--;
        task_wake(watcher.task);
}

/* The query claims up to as many sandboxes as there is room for. Returns whether it found that many. */
static bool start_visits(const Query *query, size_t room) {
        auto_json json_t *claims = NULL;

        (void) db_rows(watcher.db, &claims, query);
        for_each_item(claim, claims) {
                watcher.busy_until = after(BUSY_TIME);
                if (task_spawn(visit, json_incref(claim), NULL) < 0)
                        json_decref(claim);
                else
                        watcher.visits++;
        }
        return json_array_size(claims) == room;
}

/* Most sessions are closed when their entry is checked. The others have no running entry, because it was over
 * an allowance or has been ended already, so they are looked for now and then. Returns whether more may be
 * due than there was room for. */
static bool visit_due(void) {
        size_t room = VISITS_MAX - watcher.visits;

        if (monotonic() < watcher.sessions_due)
                return start_visits(SQL("SELECT * FROM claim_running_commands($1)", room), room);

        bool has_more = start_visits(SQL("SELECT * FROM claim_unread_sessions($1)", room), room);
        watcher.sessions_due = after(has_more ? BUSY_INTERVAL : IDLE_INTERVAL);
        return true;
}

static void watch_forever(void *) {
        for (;;) {
                while (watcher.visits == VISITS_MAX)
                        (void) task_park(NEVER);
                if (visit_due())
                        continue;

                task_sleep(BUSY_INTERVAL);
                for (usec_t until = after(IDLE_INTERVAL);
                     monotonic() >= watcher.busy_until && task_park(until) >= 0;)
                        continue;
        }
}

int exits_start(Service *service, Db *db) {
        watcher.service = service;
        watcher.db = db;
        watcher.busy_until = after(BUSY_TIME);
        return task_spawn(watch_forever, NULL, &watcher.task);
}

void exits_expect(void) {
        if (atomic_exchange(&watcher.busy_until, after(BUSY_TIME)) <= monotonic())
                task_wake(watcher.task);
}
