/* organizations.c: the commands for organizations, and for the sandboxes of all of them. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define ADMIN_PATH "/admin/api/v1"

const Collection organizations = { ADMIN_PATH "/organizations", "org_", "organization",
                                   .list_command = "org ls" };
static const Collection all_sandboxes = { ADMIN_PATH "/sandboxes", "sbx_", "sandbox",
                                          .list_command = "org ps" };

int command_org_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss sO*}", "name", options->arguments[0], "secret_arns",
                                           options->lists[OPTION_SECRET_ARN]);

        return create_item(api, options, &organizations, body, "id");
}

int command_org_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" }, { "NAME", "name" }, { "STATE", "state" }, { "CREATED", "created_at" }, {},
        };

        return list_collection(api, options, &organizations, columns);
}

/* Sends a request about the organization that the first argument names. */
static int change(Api *api, const Options *options, const char *method, const char *suffix,
                  const json_t *body, Id *ret) {
        auto_json json_t *organization = NULL;

        int r = api_resolve(api, &organizations, options->arguments[0], ret);
        if (r >= 0)
                r = api_change_once(api, method, FORMAT("%s/%s%s", organizations.path, ret->text, suffix),
                                    body, &organization);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(organization);
        return r;
}

int command_org_rename(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "name", options->arguments[1]);

        return body ? change(api, options, "PATCH", "", body, &(Id) {}) : report_oom();
}

int command_org_secret_arns(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{s[]}", "secret_arns");
        bool is_none = options->argument_count == 2 && streq(options->arguments[1], "none");

        for (size_t i = 1; !is_none && i < options->argument_count; i++)
                if (json_array_append_new(field(body, "secret_arns"), json_string(options->arguments[i])) < 0)
                        return report_oom();
        return body ? change(api, options, "PATCH", "", body, &(Id) {}) : report_oom();
}

/* The command's name ends with that of the action. */
int command_org_act(Api *api, const Options *options) {
        return change(api, options, "POST", FORMAT(":%s", options->command->name + strlen("org ")), NULL,
                      &(Id) {});
}

static int is_listed(Api *api, const Id *id) {
        auto_json json_t *items = NULL;

        int r = api_list(api, &organizations, &items);
        for_each_item(item, items)
                if (field_is(item, "id", id->text))
                        return 1;
        return MIN(r, 0);
}

int command_org_remove(Api *api, const Options *options) {
        Id id;

        int r = change(api, options, "DELETE", options->value[OPTION_ERASE] ? "?erase=true" : "", NULL, &id);
        if (r < 0 || options->value[OPTION_NO_WAIT])
                return r;

        while ((r = is_listed(api, &id)) > 0) {
                report_progress("removing what it holds, which waits for any node that is away", -1);
                sleep(1);
        }
        return r;
}

int command_org_list_sandboxes(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "ORGANIZATION", "organization_id" },
                { "NAME", "name" },
                { "STATE", "state" },
                { "TEMPLATE", "template" },
                { "VCPU", "allocated.vcpu" },
                { "MEMORY", "allocated.memory_mib" },
                { "DISK", "allocated.disk_mib" },
                { "CREATED", "created_at" },
                {},
        };
        const char *wanted = options->value[OPTION_ORG];
        Id id = {};

        int r = wanted ? api_resolve(api, &organizations, wanted, &id) : 0;
        const char *path = FORMAT("%s%s%s", all_sandboxes.path, wanted ? "?organization_id=" : "", id.text);
        return r < 0 ? r : list_collection(api, options, &(Collection) { .path = path }, columns);
}

static int end_sandbox(Api *api, const char *name, const char *action, json_t **ret) {
        auto_json json_t *handle = NULL;
        Id id;

        int r = api_resolve(api, &all_sandboxes, name, &id);
        if (r >= 0)
                r = api_change(api, "POST", FORMAT("%s/%s:%s", all_sandboxes.path, id.text, action), NULL,
                               &handle);
        return r < 0 ? r : api_await_below(api, ADMIN_PATH, handle, ret);
}

/* Stops or kills each sandbox, and goes on after a failure. */
int command_org_end_sandboxes(Api *api, const Options *options) {
        auto_json json_t *operations = json_array();
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                json_t *operation = NULL;

                int r = end_sandbox(api, options->arguments[i], options->command->name + strlen("org "),
                                    &operation);
                json_array_append_new(operations, operation);
                result = MIN(result, r);
        }
        if (options->value[OPTION_JSON])
                print_json(operations);
        return result;
}
