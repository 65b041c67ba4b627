/* apps.c: starts each of a template's apps through the agent, and repeats its ready check until
 * that passes. */
#include "worker/guest/apps.h"

#include "lib/base/text.h"
#include "worker/guest/call.h"

#define READY_SECONDS_DEFAULT 300
#define CHECK_INTERVAL (250 * MSEC)
#define TAIL_SIZE 300

/* A command in the guest, with the end of its output for an error message. */
typedef struct Run {
        AgentLink link;
        Buffer tail;
        bool has_ended;
        int64_t exit_code;
} Run;

static void run_done(Run *run) {
        agent_link_done(&run->link);
        buffer_done(&run->tail);
}

static int run_begin(Run *run, Vm *vm, const char *token, const char *id, const json_t *app, const char *key,
                     usec_t timeout, Fault *fault) {
        json_t *command = json_is_array(field(app, key))
                                  ? json_incref(field(app, key))
                                  : json_pack("[sssO]", "/bin/bash", "-l", "-c", field(app, key));
        auto_json json_t *arguments = json_pack("{ss so}", "process_id", id, "start",
                                                json_merge(json_pick(app, "user", "cwd", "env"),
                                                           json_pack("{so sI}", "command", command,
                                                                     "timeout_usec", (json_int_t) timeout))),
                         *reply = NULL;
        usec_t deadline = after(vm->worker->guest_timeout);

        int r = arguments ? guest_begin(&run->link, vm, token, "attach", arguments, deadline) : -ENOMEM;
        if (r >= 0)
                r = agent_receive(&run->link, deadline, &reply);
        return r < 0 ? fail(fault, FAULT_RUNTIME,
                            "the template's start command or ready check could not begin: %.300s",
                            field_text_or(reply, "message", agent_strerror(r)))
                     : 0;
}

/* Reads the command's output until the command ends or the deadline passes. */
static void run_follow(Run *run, usec_t deadline) {
        while (!run->has_ended && monotonic() < deadline) {
                Frame frame;
                int r = agent_poll(&run->link, deadline, &frame);
                auto_json json_t *message = r > 0 ? frame_to_json(&frame) : NULL;

                if (r > 0 && frame.type != FRAME_JSON &&
                    buffer_append(&run->tail, frame.data, frame.size) >= 0)
                        buffer_consume(&run->tail, run->tail.size - MIN(run->tail.size, TAIL_SIZE));
                run->has_ended = field_is(message, "event", "exited") || (r < 0 && r != -ETIMEDOUT);
                run->exit_code = field_int_or(message, "exit_code", -1);
        }
}

/* A ready check may take minutes and print nothing. So the agent is asked for a sign of life meanwhile, or a
 * guest that has hung would pass for one that is slow to get ready. */
static int follow_check(Run *check, Vm *vm, const char *token, usec_t deadline, Fault *fault) {
        for (usec_t timeout = vm->worker->guest_timeout;;) {
                usec_t next = after(timeout);

                run_follow(check, MIN(next, deadline));
                if (check->has_ended || monotonic() >= deadline)
                        return 0;

                int r = guest_call(vm, token, "stats", NULL, after(timeout), NULL);
                if (r < 0)
                        return fail(fault, FAULT_RUNTIME,
                                    "during the template's ready check, the guest's agent %s",
                                    agent_strerror(r));
        }
}

static int explain(const Run *run, const char *what, Fault *fault) {
        return fail(fault, FAULT_RUNTIME, "%s%s%.*s", what, run->tail.size > 0 ? "; its output ends: " : "",
                    (int) run->tail.size, buffer_data(&run->tail));
}

static int start_app(Vm *vm, const char *token, const json_t *app, size_t number, Fault *fault) {
        int64_t seconds = field_int_or(app, "timeout_seconds", READY_SECONDS_DEFAULT);
        usec_t deadline = after(seconds * SEC);
        auto_cleanup(run_done) Run program = { .link = AGENT_LINK_INIT };

        int r = field(app, "command") ? run_begin(&program, vm, token, FORMAT(APP_ID_PREFIX "%zu", number),
                                                  app, "command", 0, fault)
                                      : 0;
        for (bool is_ready = false; r >= 0 && !is_ready;) {
                auto_cleanup(run_done) Run check = { .link = AGENT_LINK_INIT };
                Uuid id = uuid_new();

                if (field(app, "ready"))
                        r = run_begin(&check, vm, token, id.text, app, "ready",
                                      MAX(deadline - monotonic(), SEC), fault);
                if (r >= 0 && field(app, "ready"))
                        r = follow_check(&check, vm, token, deadline + 2 * SEC, fault);
                if (r < 0)
                        return r;
                is_ready = check.exit_code == 0;

                usec_t next = after(CHECK_INTERVAL);
                if (field(app, "command"))
                        run_follow(&program, next);
                if (program.link.vmm_has_exited)
                        return fail(fault, FAULT_RUNTIME,
                                    "during the template's start command, the guest's agent %s",
                                    agent_strerror(-ESRCH));
                if (program.has_ended && program.exit_code != 0)
                        return explain(&program,
                                       FORMAT("the start command exited with %d", (int) program.exit_code),
                                       fault);
                if (!is_ready && monotonic() >= deadline)
                        return explain(check.tail.size > 0 ? &check : &program,
                                       FORMAT("the ready check did not pass within %d s", (int) seconds),
                                       fault);
                if (!is_ready)
                        task_sleep(MAX(next - monotonic(), 0));
        }
        return r;
}

int apps_start(Vm *vm, const char *token, const json_t *manifest, Fault *fault) {
        const json_t *app;
        size_t i;

        json_array_foreach(field(manifest, "apps"), i, app) {
                Fault why = {};

                if (start_app(vm, token, app, i, &why) < 0 && !field_bool(app, "is_optional")) {
                        *fault = why;
                        return FAULTED;
                }
        }
        return 0;
}
