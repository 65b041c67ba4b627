/* activity.c: the entries that describe a request as a whole: operations, refusals and other changes. */
#include "lib/service/activity/activity.h"

#include "lib/model/row.h"
#include "lib/service/activity/admission.h"
#include "lib/service/activity/recorder.h"
#include "lib/service/activity/redact.h"
#include "lib/task/offload.h"

void activity_request_done(ActivityRequest *request) {
        json_decref(TAKE_PTR(request->arguments));
}

void activity_describe(Caller *caller, const char *name, Action action, json_t *arguments) {
        ActivityRequest *request = caller->activity;
        if (!request)
                return;

        json_incref(arguments);
        json_decref(request->arguments);
        *request = (ActivityRequest) { request->api, request->id, wall_clock(), .arguments = arguments,
                                       .only_reads = action == ACTION_READ_SANDBOXES };
        text_set(request->name.text, "%s", name);
}

json_t *activity_entry(const Caller *caller, const Uuid *sandbox, json_t *fields) {
        const ActivityRequest *request = caller->activity;
        const Principal *principal = &caller->principal;
        Uuid id = uuid_new();

        /* clang-format off */
        return json_merge(json_pack("{ss ss ss* so ss* ss* ss ss* ss*}",
                "id", id.text,
                "organization_id", organization_of(caller),
                "sandbox_id", uuid_or_null(sandbox),
                "time", time_to_json(wall_clock()),
                "key_id", uuid_or_null(&principal->key),
                "key_name", principal->key_name[0] ? principal->key_name : NULL,
                "api", request->api,
                "call", request->name.text[0] ? request->name.text : NULL,
                "request_id", request->id),
                fields);
        /* clang-format on */
}

json_t *activity_allow_overdraft(const Caller *caller, json_t *entry, bool is_admitted) {
        if (caller->principal.root_key.text[0])
                json_object_set_new(entry, "overdraft", json_string(is_admitted ? "granted" : "limited"));
        return entry;
}

/* Most messages may quote the request, and so a secret. That of a forbidden call names the scope or bound. */
json_t *activity_fault_details(const Caller *caller) {
        const Fault *fault = &caller->fault;
        const char *reason = fault_detail(fault, "reason");

        if (fault->kind == FAULT_NONE)
                return json_object();
        return json_pack("{ss so* so*}", "error", fault_code(fault), "reason",
                         reason ? json_text_lossy(reason, strlen(reason)) : NULL, "error_message",
                         fault->kind == FAULT_FORBIDDEN
                                 ? json_text_lossy(fault->message, strlen(fault->message))
                                 : NULL);
}

static const char *kind_of(const ActivityRequest *request) {
        static const char *const kinds[][2] = {
                { "port", "port" },      { "network_policy", "policy" },        { "allowOut", "policy" },
                { "denyOut", "policy" }, { "allow_internet_access", "policy" }, { "rules", "policy" },
        };

        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                if (json_object_get(request->arguments, kinds[i][0]))
                        return kinds[i][1];
        return "call";
}

static json_t *request_entry(const Caller *caller, const Uuid *sandbox, const char *class,
                             const char *outcome) {
        const ActivityRequest *request = caller->activity;

        /* clang-format off */
        return activity_entry(caller, sandbox, json_pack("{so ss ss ss ss so}",
                "time", time_to_json(request->began),
                "class", class,
                "kind", kind_of(request),
                "action", request->name.text,
                "outcome", outcome,
                "details", json_merge(offload_transform(redact_arguments, request->arguments), activity_fault_details(caller))));
        /* clang-format on */
}

/* An admission is for one change, and a request may make several. */
static json_t *change_entry(Caller *caller, const Uuid *sandbox, const char *outcome) {
        json_t *entry = activity_allow_overdraft(caller, request_entry(caller, sandbox, "changes", outcome),
                                                 caller->activity->is_admitted);

        caller->activity->is_admitted = false;
        return entry;
}

void activity_record_operation(Caller *caller, const Uuid *operation) {
        if (!caller->activity)
                return;

        caller->activity->has_queued_operation = true;
        (void) recorder_add(
                caller->service->recorder,
                json_merge(change_entry(caller, NULL, "accepted"),
                           json_pack("{ss ss}", "id", operation->text, "operation_id", operation->text)));
}

static bool needs_entry(const Caller *caller) {
        const ActivityRequest *request = caller->activity;
        FaultKind fault = caller->fault.kind;

        /* The reason "denied" is that of a guest's own file permissions. */
        if (fault == FAULT_FORBIDDEN && !streq(fault_detail(&caller->fault, "reason"), "denied"))
                return true;
        if (streq(fault_detail(&caller->fault, "reason"), NO_ROOM_IN_RECORD))
                return true;
        if (request->is_guests_work && streq(kind_of(request), "call"))
                return false;
        if (request->only_reads)
                return fault == FAULT_NOT_FOUND;
        return fault != FAULT_NONE || !request->has_queued_operation;
}

/* The command of a request that never reached the guest, in the forms that the APIs give it. */
static json_t *requested_command(const json_t *arguments) {
        const json_t *process = field(arguments, "process");

        if (!field(process, "cmd"))
                return json_incref(field(arguments, "command"));

        json_t *command = json_pack("[O]", field(process, "cmd"));
        json_array_extend(command, field(process, "args"));
        return command;
}

/* The command is left out if the sandbox's variables cannot be read, since it may hold one of their values.
 */
static void add_command(Caller *caller, const Uuid *sandbox, json_t *entry) {
        const json_t *arguments = caller->activity->arguments;
        auto_json json_t *command = requested_command(arguments), *row = NULL;

        if (command && db_row(caller->service->db, &row,
                              SQL("SELECT env FROM sandboxes WHERE id = $1 AND organization_id = $2",
                                  sandbox->text, organization_of(caller))) > 0)
                redact_subject(entry, command, field(row, "env"),
                               field(arguments, "env") ?: field(field(arguments, "process"), "envs"));
}

void activity_record_request(Caller *caller, const Uuid *sandbox) {
        if (!caller->activity || !caller_is_known(caller) || !organization_of(caller)[0] ||
            !sandbox->text[0] || !needs_entry(caller))
                return;

        json_t *entry = caller->fault.kind == FAULT_NONE
                                ? change_entry(caller, sandbox, "ok")
                                : request_entry(caller, sandbox, "refusals",
                                                fault_status(&caller->fault) < 500 ? "refused" : "failed");
        add_command(caller, sandbox, entry);
        (void) recorder_add(caller->service->recorder, entry);
}
