/* job.c: keeps a job's progress in a file in /run, since the process that is asked about it is not the one
 * that does it. */
#include "lib/node/job.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/node/node.h"

#define JOB_FILE RUNTIME "/job.json"

static json_t *current;

/* Consumes the fields. */
static int update(json_t *fields) {
        return json_object_update_new(current, fields) < 0 ? -ENOMEM : file_replace_json(JOB_FILE, current);
}

int node_job_begin(const char *kind) {
        Timestamp now = timestamp_format(wall_clock());
        Uuid id = uuid_new();

        json_decref(current);
        current = json_object();
        return update(json_pack("{ss+ ss ss ss sn sn ss si}", "id", "job_", id.text, "kind", kind, "state",
                                "running", "step", "starting", "percent", "error", "started_at", now.text,
                                "pid", getpid()));
}

void node_job_step(const char *step, int percent) {
        if (!current || (field_is(current, "step", step) && field_int_or(current, "percent", -1) == percent))
                return;

        if (!field_is(current, "step", step))
                log_info("%s: %s", field_text(current, "kind"), step);
        (void) update(json_pack("{ss so}", "step", step, "percent",
                                percent < 0 ? json_null() : json_integer(percent)));
}

void node_job_restarting(const char *step) {
        node_job_step(step, -1);
        (void) update(json_pack("{ss}", "state", "restarting"));
}

void node_job_add_check(const char *name, const char *problem) {
        json_t *checks = field(current, "checks") ? json_incref(field(current, "checks")) : json_array();

        json_array_append_new(checks,
                              json_pack("{ss sb ss?}", "name", name, "passed", !problem, "problem", problem));
        (void) update(json_pack("{so}", "checks", checks));
}

void node_job_end(int result, Fault *fault) {
        if (!current)
                return;

        if (result < 0) {
                fault_ensure(fault, result);
                log_warning("%s failed: %s", field_text(current, "kind"), fault->message);
                (void) update(json_pack("{ss ss}", "state", "failed", "error", fault->message));
        } else if (!startswith(field_text(current, "step"), "rebooting") &&
                   !field_is(current, "step", "powering off"))
                (void) update(json_pack("{ss ss sn}", "state", "succeeded", "step", "done", "percent"));
        json_decref(TAKE_PTR(current));
}

json_t *node_job_describe(void) {
        json_t *job = json_load_file(JOB_FILE, 0, NULL);

        if (field_is(job, "state", "running") && kill((pid_t) field_int(job, "pid"), 0) < 0)
                json_object_update_new(
                        job, json_pack("{ss ss}", "state", "failed", "error", "it was interrupted"));
        json_object_del(job, "pid");
        return job;
}
