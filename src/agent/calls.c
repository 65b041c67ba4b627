/* calls.c: the table of calls, the check of their token, and the small calls that list and signal
 * processes. */
#include "agent/calls.h"

#include <stdarg.h>

#include "agent/files/files.h"
#include "agent/process/cgroup.h"
#include "lib/base/text.h"

/* A page of processes stops growing at this size, so that one more record of the largest size still fits a
 * reply. */
#define PAGE_TEXT_MAX (256 * KIB)
#define PAGE_VALUES_MAX (FRAME_VALUES_MAX / 2)
#define RECORD_VALUES 12

json_t *call_error(const char *error, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        json_t *message = json_vsprintf(format, arguments);
        va_end(arguments);
        return json_pack("{ss so?}", "error", error, "message", message);
}

/* The running process with the lowest ID above that one. */
static const Process *next_running(const Agent *agent, const char *after_id) {
        const Process *best = NULL, *process;

        TAILQ_FOREACH(process, &agent->processes, link) {
                const char *id = field_text(process->description, "process_id");
                if (process->state == PROCESS_RUNNING && !startswith(id, APP_ID_PREFIX) &&
                    strcmp(id, after_id) > 0 &&
                    (!best || strcmp(id, field_text(best->description, "process_id")) < 0))
                        best = process;
        }
        return best;
}

static json_t *call_list(Connection *connection, json_t *request) {
        json_t *page = json_array();
        size_t text = 0, values = 0;

        const Process *process = next_running(connection->agent, field_text_or(request, "after", ""));
        while (process && (int64_t) json_array_size(page) < field_int(request, "limit") &&
               text < PAGE_TEXT_MAX && values < PAGE_VALUES_MAX) {
                json_array_append_new(page, process_to_json(process));
                text += json_dumpb(process->description, NULL, 0, JSON_COMPACT);
                values += RECORD_VALUES + 2 * json_object_size(field(process->description, "env")) +
                          json_array_size(field(process->description, "command"));
                process = next_running(connection->agent, field_text(process->description, "process_id"));
        }
        return json_pack("{so sb}", "processes", page, "more", process != NULL);
}

static json_t *call_get(Connection *connection, json_t *request) {
        const Process *process = process_select(connection->agent, request);
        return process ? process_to_json(process) : call_error("not_found", "no such process");
}

json_t *call_signal(Connection *connection, json_t *request) {
        Process *process = process_select(connection->agent, request);
        if (!process)
                return call_error("not_found", "no such process");

        int r = process_signal(process, (int) field_int(request, "signal"));
        return r < 0 ? call_error("failed", "cannot signal the process: %s", strerror(-r)) : json_object();
}

static json_t *call_stats(Connection *, json_t *) {
        return cgroup_stats();
}

/* Hands the call to a helper, together with the volume that it names, if any. */
static json_t *delegate(Connection *connection, const json_t *request, HelperWork work) {
        int volume = field(request, "volume")
                             ? connection->agent->drives
                                       .all[1 + CLAMP(field_int(request, "volume"), 0, VOLUMES_MAX - 1)]
                                       .mount
                             : -EBADF;
        int r = helper_start(connection, request, GROUP_HELPERS, volume, work);

        return r < 0 ? helper_failure(r, "start", "a helper") : NULL;
}

static const struct {
        const char *name;
        json_t *(*handler)(Connection *connection, json_t *request);
        HelperWork work;
} calls[] = {
        { "activate", .handler = call_activate },
        { "clock", .handler = call_clock },
        { "freeze", .handler = call_freeze },
        { "free_space", .handler = call_free_space },
        { "install", .handler = call_install },
        { "attach", .handler = call_attach },
        { "input", .handler = call_input },
        { "input_once", .handler = call_input_once },
        { "list", .handler = call_list },
        { "get", .handler = call_get },
        { "signal", .handler = call_signal },
        { "signal_once", .handler = call_signal_once },
        { "stats", .handler = call_stats },
        { "metrics", .handler = call_metrics },
        { "record", .handler = call_record },
        { "recorded", .handler = call_recorded },
        { "stop_recording", .handler = call_stop_recording },
        /* A node that has been rolled back sends this name for an interactive command. */
        { "interact", .handler = call_attach },
        { "stat", .work = work_stat },
        { "list_directory", .work = work_list_directory },
        { "mkdir", .work = work_mkdir },
        { "remove", .work = work_remove },
        { "rename", .work = work_rename },
        { "read", .work = work_read },
        { "write", .work = work_write },
        { "pack", .work = work_pack },
        { "unpack", .work = work_unpack },
        { "watch", .work = work_watch },
        { "dial", .work = work_dial },
        { "change", .work = work_change },
        { "adopt", .work = work_adopt },
        { "apply_layer", .work = work_apply_layer },
        { "place", .work = work_place },
};

static bool is_authorized(const Agent *agent, const json_t *request) {
        const char *token = field_text(agent->activation, "new_token");

        /* An activation whose reply was lost may be repeated. */
        if (field_is(request, "call", "activate") &&
            (!agent->activation || secret_equal(field_text(request, "new_token"), token)))
                return true;
        return secret_equal(field_text(request, "token"), token);
}

HelperWork call_find_file_work(const Agent *agent, const json_t *request) {
        if (field_int(request, "version") != AGENT_PROTOCOL_VERSION || !is_authorized(agent, request) ||
            !is_file_call(field_text(request, "call"), request))
                return NULL;

        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
                if (field_is(request, "call", calls[i].name))
                        return calls[i].work;
        return NULL;
}

static json_t *answer(Connection *connection, json_t *request) {
        if (field_int(request, "version") != AGENT_PROTOCOL_VERSION)
                return call_error("unsupported_version", "this agent speaks version %d",
                                  AGENT_PROTOCOL_VERSION);
        if (!is_authorized(connection->agent, request))
                return call_error("unauthorized", "the token is not that of the current activation");

        activation_add_tenancy(connection->agent, field(request, "tenancy"));
        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
                if (field_is(request, "call", calls[i].name))
                        return calls[i].handler ? calls[i].handler(connection, request)
                                                : delegate(connection, request, calls[i].work);
        return call_error("unknown_call", "this agent does not have that call");
}

void call_dispatch(Connection *connection, json_t *request) {
        json_t *reply = answer(connection, request);

        if (!connection->refill && !connection->complete)
                connection_finish(connection, reply);
}
