/* sandbox.c: the commands that create, list, use, change and delete sandboxes. */
#include <signal.h>

#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/network/policy.h"
#include "spacectl/sandbox/exec.h"
#include "spacectl/sandbox/volume.h"

#define BATCH_MAX 100

const Collection sandboxes = { "/v1/sandboxes", "sbx_", "sandbox", .list_command = "ls" };

/* With no action, deletes. ret gets the operation and may be NULL. */
static int change(Api *api, const Id *id, const char *action, json_t **ret) {
        const char *path = FORMAT("%s/%s", sandboxes.path, id->text);
        auto_json json_t *handle = NULL;

        int r = action ? api_change(api, "POST", FORMAT("%s:%s", path, action), NULL, &handle)
                       : api_change(api, "DELETE", path, NULL, &handle);
        return r < 0 ? r : api_await(api, handle, ret);
}

/* Deletes a sandbox that this run made. */
static int discard(Api *api, const Id *id) {
        /* The signals that led here must not cut the clean-up short. A new one ends only the wait. */
        while (interrupt_take() != 0)
                continue;

        int r = change(api, id, NULL, NULL);
        if (r < 0 && r != -EINTR)
                return report(r, "the sandbox may be left behind; run 'spacectl rm %s'", id->text);
        return 0;
}

/* What a create and a fork have in common. */
static int describe_common(const Options *options, json_t **ret) {
        const char *const *value = options->value;
        auto_json json_t *policy = NULL;

        int r = policy_from_options(options, &policy);
        if (r < 0)
                return r;

        *ret = json_pack("{sO* ss* ss* sO* ss*}", "network_policy", policy, "name", value[OPTION_NAME],
                         "idle_timeout", value[OPTION_IDLE_TIMEOUT], "env", options->env, "wait_for_capacity",
                         value[OPTION_WAIT]);
        return *ret ? 0 : report_oom();
}

static int describe_new(const Options *options, json_t **ret) {
        const char *const *value = options->value;
        const char *template = value[OPTION_TEMPLATE]
                                       ?: value[OPTION_FROM] || value[OPTION_IMAGE] ? NULL
                                                                                    : DEFAULT_TEMPLATE;
        auto_json json_t *mounts = NULL;

        int r = describe_common(options, ret);
        if (r >= 0)
                r = mounts_from_options(options, &mounts);
        if (r < 0)
                return r;

        return json_object_update_new(*ret,
                                      json_pack("{ss* ss* ss* ss* so sO*}", "image", value[OPTION_IMAGE],
                                                "node_id", value[OPTION_NODE], "template", template,
                                                "snapshot_id", value[OPTION_FROM], "resources",
                                                options_resources(options), "volume_mounts", mounts)) < 0
                       ? report_oom()
                       : 0;
}

/* Ends with a running sandbox or with none. Returns -EINTR, with nothing reported, after a signal. */
static int create(Api *api, const Options *options, Id *ret) {
        auto_json json_t *body = NULL, *handle = NULL;
        Id id;

        int r = describe_new(options, &body);
        if (r >= 0)
                r = interrupt_catch();
        if (r >= 0)
                r = api_change(api, "POST", sandboxes.path, body, &handle);
        if (r >= 0)
                r = id_from_field(handle, "sandbox_id", &id);
        if (r < 0)
                return r;

        r = interrupt_status() != 0 ? -EINTR : api_await(api, handle, NULL);
        if (r < 0) {
                (void) discard(api, &id);
                return r;
        }

        *ret = id;
        return 0;
}

/* Prints those that come up, and deletes the others. */
static int await_each(Api *api, const Options *options, const json_t *handles) {
        auto_json json_t *records = json_array();
        int result = 0;

        for_each_item(handle, handles) {
                json_t *record = NULL;
                Id id = {};

                int r = id_from_field(handle, "sandbox_id", &id);
                if (r >= 0)
                        r = api_await(api, handle, NULL);
                if (r < 0 && id.text[0])
                        (void) discard(api, &id);
                if (r >= 0 && options->value[OPTION_JSON])
                        r = api_get(api, FORMAT("%s/%s", sandboxes.path, id.text), &record);
                else if (r >= 0)
                        print_line(id.text);
                json_array_append_new(records, record);
                result = MIN(result, r);
        }
        if (options->value[OPTION_JSON])
                print_json(records);
        return result;
}

static int create_several(Api *api, const Options *options) {
        auto_json json_t *count = options_number(options, OPTION_COPIES), *one = NULL, *answer = NULL;

        if (json_integer_value(count) < 1 || json_integer_value(count) > BATCH_MAX)
                return report(-EINVAL, "--count takes 1 to %d", BATCH_MAX);

        int r = describe_new(options, &one);
        if (r < 0)
                return r;

        auto_json json_t *body =
                json_pack("{s[] ss*}", "sandboxes", "wait_for_capacity", options->value[OPTION_WAIT]);
        json_object_del(one, "wait_for_capacity");
        for (json_int_t i = 0; i < json_integer_value(count); i++)
                if (json_array_append(field(body, "sandboxes"), one) < 0)
                        return report_oom();

        r = api_change(api, "POST", FORMAT("%s:batch_create", sandboxes.path), body, &answer);
        return r < 0 ? r : await_each(api, options, field(answer, "results"));
}

int command_fork(Api *api, const Options *options) {
        auto_json json_t *body = NULL, *answer = NULL;
        Id id;

        int r = describe_common(options, &body);
        json_object_set_new(body, "count", options_number(options, OPTION_COPIES));
        if (r >= 0)
                r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        if (r >= 0)
                r = api_change(api, "POST", FORMAT("%s/%s:fork", sandboxes.path, id.text), body, &answer);
        return r < 0 ? r : await_each(api, options, field(answer, "results"));
}

int command_create(Api *api, const Options *options) {
        if (options->value[OPTION_COPIES])
                return create_several(api, options);

        Id id;
        int r = create(api, options, &id);
        if (r < 0)
                return r == -EINTR ? interrupt_status() : r;

        if (!options->value[OPTION_JSON]) {
                print_line(id.text);
                return 0;
        }

        auto_json json_t *record = NULL;
        r = api_get(api, FORMAT("%s/%s", sandboxes.path, id.text), &record);
        if (r < 0)
                return report(r, "the sandbox was created all the same: %s", id.text);
        print_json(record);
        return 0;
}

int command_run(Api *api, const Options *options) {
        Id id;
        int r = create(api, options, &id);
        if (r < 0)
                return r == -EINTR ? interrupt_status() : r;

        if (options->value[OPTION_KEEP]) {
                notice("keeping %s", id.text);
                return exec_program(api, options, &id, 0, SIGKILL);
        }

        int status = exec_program(api, options, &id, 0, SIGKILL);
        r = discard(api, &id);
        return status != 0 ? status : r;
}

int command_exec(Api *api, const Options *options) {
        Id id;
        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        if (r >= 0)
                r = interrupt_catch();
        return r < 0 ? r : exec_program(api, options, &id, 1, SIGKILL);
}

int command_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "NAME", "name" },
                { "STATE", "state" },
                { "REASON", "state_reason" },
                { "TEMPLATE", "template" },
                { "VCPU", "allocated.vcpu" },
                { "MEMORY", "allocated.memory_mib" },
                { "DISK", "allocated.disk_mib" },
                { "CREATED", "created_at" },
                {},
        };

        return list_collection(api, options, &sandboxes, columns);
}

/* Applies the action to each sandbox, and goes on after a failure. */
static int change_each(Api *api, const Options *options, const char *action) {
        auto_json json_t *operations = json_array();
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                auto_json json_t *operation = NULL;
                Id id;

                int r = api_resolve(api, &sandboxes, options->arguments[i], &id);
                if (r >= 0)
                        r = change(api, &id, action, &operation);
                if (r >= 0 && json_array_append(operations, operation) < 0)
                        r = report_oom();
                if (r < 0)
                        result = r;
        }

        if (options->value[OPTION_JSON])
                print_json(operations);
        return result;
}

int command_action(Api *api, const Options *options) {
        return change_each(api, options, options->command->name);
}

int command_remove(Api *api, const Options *options) {
        return change_each(api, options, NULL);
}

int command_rotate(Api *api, const Options *options) {
        Id id;

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        return r < 0 ? r
                     : api_change(api, "POST", FORMAT("%s/%s:rotate_tokens", sandboxes.path, id.text), NULL,
                                  NULL);
}

int act_on_sandbox(Api *api, const Options *options, const char *action, const json_t *body,
                   json_t **ret_operation) {
        auto_json json_t *handle = NULL, *operation = NULL;
        Id id;

        int r = body ? api_resolve(api, &sandboxes, options->arguments[0], &id) : report_oom();
        if (r >= 0)
                r = api_change(api, "POST", FORMAT("%s/%s:%s", sandboxes.path, id.text, action), body,
                               &handle);
        if (r >= 0)
                r = api_await(api, handle, &operation);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(operation);
        if (ret_operation)
                *ret_operation = TAKE_PTR(operation);
        return r;
}

int command_grow(Api *api, const Options *options) {
        auto_json json_t *body = json_object();

        int r = add_size(body, "disk_mib", options->arguments[1]);
        return r < 0 ? r : act_on_sandbox(api, options, "grow_disk", body, NULL);
}
