/* guest_entries.c: turns what a guest is sent into entries. */
#include "lib/service/activity/guest_entries.h"

#include <signal.h>

#include "lib/service/activity/activity.h"
#include "lib/service/activity/admission.h"
#include "lib/service/activity/exits.h"
#include "lib/service/activity/recorder.h"
#include "lib/service/activity/redact.h"
#include "lib/service/guest/session.h"

typedef struct CallRule {
        const char *name, *kind, *class;
        bool takes_data;
} CallRule;

/* The agent's calls that change nothing and give no file's content. Input is among them: it is typed, and the
 * entry of its command says that it takes some. */
static const char *const unrecorded_calls[] = {
        "dial",   "get",      "input", "input_once", "list",           "list_directory", "metrics",
        "record", "recorded", "stat",  "stats",      "stop_recording", "watch",          NULL,
};

static const CallRule call_rules[] = {
        { "write", "file", "files", .takes_data = true },
        { "unpack", "file", "files", .takes_data = true },
        { "mkdir", "file", .class = "files" },
        { "remove", "file", .class = "files" },
        { "rename", "file", .class = "files" },
        { "change", "file", .class = "files" },
        { "read", "file", .class = "reads" },
        { "pack", "file", .class = "reads" },
        { "signal", "signal", .class = "commands" },
        { NULL, "call", .class = "changes" }, /* Any other. */
};

void open_entry_end(OpenEntry *entry, const char *outcome, json_t *details) {
        const Caller *caller = TAKE_PTR(entry->caller);
        auto_json json_t *owned = details;

        if (caller)
                recorder_add_end(caller->service->recorder,
                                 json_pack("{ss ss ss ss so sO*}", "id", entry->id.text, "sandbox_id",
                                           entry->sandbox.text, "organization_id", organization_of(caller),
                                           "outcome", outcome, "ended_at", time_to_json(wall_clock()),
                                           "details", owned));
}

void open_entry_done(OpenEntry *entry) {
        if (entry->caller)
                open_entry_end(entry, "failed", activity_fault_details(entry->caller));
}

/* Consumes the entry. */
static void add_open(Caller *caller, const Sandbox *sandbox, json_t *entry, OpenEntry *ret) {
        OpenEntry open = { caller, .sandbox = sandbox->id };

        (void) uuid_parse(field_text(entry, "id"), &open.id);
        if (recorder_add(caller->service->recorder, entry))
                *ret = open;
}

/* Consumes the details. */
static json_t *guest_entry(const Caller *caller, const Sandbox *sandbox, CallRule rule, const char *outcome,
                           json_t *details) {
        return activity_entry(caller, &sandbox->id,
                              json_pack("{ss ss ss ss so}", "class", rule.class, "kind", rule.kind, "action",
                                        rule.name, "outcome", outcome, "details", details));
}

void activity_pass_over(Caller *caller) {
        if (caller->activity)
                caller->activity->is_guests_work = true;
}

static CallRule rule_for(const char *name) {
        const CallRule *rule = call_rules;

        name = streq(name, "signal_once") ? "signal" : name;
        while (rule->name && !streq(rule->name, name))
                rule++;
        return (CallRule) { name, rule->kind, rule->class, rule->takes_data };
}

static bool is_read(CallRule rule) {
        return streq(rule.class, "reads");
}

static bool is_kill(CallRule rule, const json_t *arguments) {
        return streq(rule.name, "signal") && field_int(arguments, "signal") == SIGKILL;
}

int activity_admit_guest_call(Caller *caller, const Uuid *sandbox, const char *name,
                              const json_t *arguments) {
        CallRule rule = rule_for(name);

        if (str_in_list(name, unrecorded_calls) || is_read(rule) || is_kill(rule, arguments))
                return 0;
        return activity_admit(caller, sandbox, rule.class);
}

void activity_record_guest_call(Caller *caller, const Sandbox *sandbox, const char *name,
                                const json_t *arguments, int result, OpenEntry *ret) {
        activity_pass_over(caller);
        if (!caller->activity || str_in_list(name, unrecorded_calls))
                return;

        CallRule rule = rule_for(name);
        bool stays_open = rule.takes_data && result >= 0;
        auto_json json_t *shown = json_pick(arguments, "new_path", "append", "recursive", "user",
                                            "process_id", "pid", "signal");
        json_t *entry = guest_entry(caller, sandbox, rule,
                                    result < 0   ? "failed"
                                    : stays_open ? "running"
                                                 : "ok",
                                    json_merge(redact_arguments(shown),
                                               result < 0 ? activity_fault_details(caller) : json_object()));

        const char *path = field_text(arguments, "path");
        if (path)
                json_object_set_new(entry, "subject", json_text_lossy(path, strnlen(path, SUBJECT_MAX)));
        if (!is_read(rule))
                activity_allow_overdraft(caller, entry, !is_kill(rule, arguments));
        if (stays_open)
                add_open(caller, sandbox, entry, ret);
        else
                (void) recorder_add(caller->service->recorder, entry);
}

void activity_record_command(Caller *caller, const Sandbox *sandbox, const char *process_id,
                             const json_t *start, usec_t time, bool may_run) {
        activity_pass_over(caller);
        if (!caller->activity)
                return;

        CallRule rule = { "run", field(start, "pty") ? "terminal" : "command", .class = "commands" };
        auto_json json_t *shown = json_merge(json_pack("{ss}", "process_id", process_id),
                                             json_pick(start, "cwd", "user", "stdin", "env"));
        json_t *entry =
                json_merge(guest_entry(caller, sandbox, rule, may_run ? "running" : "failed",
                                       json_merge(redact_arguments(shown),
                                                  may_run ? json_object() : activity_fault_details(caller))),
                           json_pack("{ss so}", "id", process_id + session_prefix_length(process_id), "time",
                                     time_to_json(time)));

        redact_subject(entry, field(start, "command"), sandbox->env, field(start, "env"));
        (void) recorder_add(caller->service->recorder, activity_allow_overdraft(caller, entry, true));
        exits_expect();
}

void activity_record_cell(Caller *caller, const Sandbox *sandbox, const json_t *cell, OpenEntry *ret) {
        if (!caller->activity)
                return;

        auto_json json_t *shown = json_pick(cell, "language", "context_id", "env_vars");
        json_t *entry =
                guest_entry(caller, sandbox, (CallRule) { "run", "cell", .class = "commands" }, "running",
                            cell ? redact_arguments(shown) : json_pack("{sb}", "unreadable", true));

        redact_subject(entry, field(cell, "code"), sandbox->env, field(cell, "env_vars"));
        add_open(caller, sandbox, activity_allow_overdraft(caller, entry, true), ret);
}

void activity_record_tunnel(Caller *caller, const Sandbox *sandbox, int port) {
        if (caller->activity && caller_is_known(caller))
                (void) recorder_add(caller->service->recorder,
                                    guest_entry(caller, sandbox,
                                                (CallRule) { "tunnel", "port", .class = "reads" }, "ok",
                                                json_pack("{si}", "port", port)));
}
