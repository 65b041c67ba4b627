/* processes.c: the commands that a guest knows. Its agent's records are rebuilt field by field, never passed
 * on. */
#include <signal.h>

#include "api/native/guest/handlers.h"
#include "api/native/page.h"
#include "lib/base/text.h"
#include "lib/service/guest/guest_call.h"

static bool is_argv(const json_t *command) {
        for (size_t i = 0; i < json_array_size(command); i++)
                if (!json_is_string(json_array_get(command, i)))
                        return false;
        return json_is_array(command);
}

/* NULL if the record is not one. */
static json_t *render_process(const json_t *record) {
        const char *id = field_text(record, "process_id");
        if (!text_is_made_of(id, LETTERS DIGITS "_-", 1, 128) || !is_argv(field(record, "command")))
                return NULL;

        json_t *process = json_pack("{ss sI sO ss? ss? ss?}", "process_id", id, "pid",
                                    (json_int_t) field_int(record, "pid"), "command",
                                    field(record, "command"), "cwd", field_text(record, "cwd"), "user",
                                    field_text(record, "user"), "tag", field_text(record, "tag"));
        if (!field(record, "status"))
                return process;

        const char *status = field_text(record, "status");

        int64_t number = field_int(record, "signal");

        return json_merge(
                process, json_pack("{ss si ss so so*}", "state", "exited", "exit_code",
                                   (int) (field_int(record, "exit_code") & 0xff), "exit_status",
                                   STR_IN_SET(status, "exited", "signaled", "timed_out") ? status : "unknown",
                                   "ended_at", guest_time(record, "ended_usec"), "signal",
                                   number > 0 ? json_integer(number) : NULL));
}

/* A command's ID is a UUID, whose hex may come in either case. */
static json_t *process_id_of(const Call *call) {
        Uuid id;
        return uuid_parse(startswith(call->name, "proc_"), &id) >= 0 ? id_to_json("proc_", id.text)
                                                                     : json_string(call->name);
}

int handle_list_processes(Call *call) {
        auto_json json_t *reply = NULL, *items = json_array();
        const char *last = NULL;
        PageRequest page;

        int r = page_begin(call, BY_NAME, &page);
        if (r >= 0)
                r = guest_ask(&call->caller, &call->sandbox, "list",
                              json_pack("{sI ss*}", "limit", (json_int_t) page.limit, "after", page.after),
                              &reply);
        if (r < 0)
                return r;

        const json_t *records = field(reply, "processes");
        if (!json_is_array(records) || json_array_size(records) > (size_t) page.limit)
                return guest_explain(&call->caller, -EBADMSG, NULL);

        for (size_t i = 0; i < json_array_size(records); i++) {
                if (json_array_append_new(items, render_process(json_array_get(records, i))) < 0)
                        return guest_explain(&call->caller, -EBADMSG, NULL);
                last = field_text(json_array_get(records, i), "process_id");
        }
        return page_reply_items(call, TAKE_PTR(items), field_bool(reply, "more") ? last : NULL);
}

int handle_get_process(Call *call) {
        auto_json json_t *reply = NULL;
        int r = guest_ask(&call->caller, &call->sandbox, "get",
                          json_pack("{so}", "process_id", process_id_of(call)), &reply);
        if (r < 0)
                return r;

        json_t *process = render_process(reply);
        return process ? call_reply(call, process) : guest_explain(&call->caller, -EBADMSG, NULL);
}

/* :kill has no body. */
int handle_signal_process(Call *call) {
        auto_json json_t *reply = NULL;

        int r = guest_ask(&call->caller, &call->sandbox, "signal",
                          json_pack("{so sI}", "process_id", process_id_of(call), "signal",
                                    (json_int_t) field_int_or(call->body, "signal", SIGKILL)),
                          &reply);
        return r < 0 ? r : call_reply_ok(call);
}
