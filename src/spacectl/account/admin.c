/* admin.c: the commands for API keys, organizations, users and the audit trail. */
#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/list.h"
#include "spacectl/commands.h"

static const Collection keys = { "/admin/api/v1/api-keys", "key_", "key", .list_command = "key ls" };
static const Collection users = { "/admin/api/v1/users", "usr_", "user", "user ls", .name_key = "email" };
const Collection organizations = { "/admin/api/v1/organizations", "org_", "organization",
                                   .list_command = "org ls" };

/* Adds the role and the organization. Consumes the body. */
static int create_member(Api *api, const Options *options, const Collection *collection, json_t *body,
                         const char *shown) {
        const char *wanted = options->value[OPTION_ORG];
        Id organization = {};

        int r = wanted ? api_resolve(api, &organizations, wanted, &organization) : 0;
        auto_json json_t *whole =
                json_merge(body, json_pack("{ss* ss*}", "role", options->value[OPTION_ROLE],
                                           "organization_id", wanted ? organization.text : NULL));
        return r < 0 ? r : create_item(api, options, collection, whole, shown);
}

int command_key_create(Api *api, const Options *options) {
        return create_member(api, options, &keys,
                             json_pack("{ss sO* ss*}", "name", options->arguments[0], "scopes",
                                       options->lists[OPTION_SCOPE], "expires_in",
                                       options->value[OPTION_EXPIRES]),
                             "key");
}

int command_key_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "NAME", "name" },
                { "ROLE", "role" },
                { "PREFIX", "prefix" },
                { "ORGANIZATION", "organization_id" },
                { "CREATED", "created_at" },
                { "EXPIRES", "expires_at" },
                { "SCOPES", "scopes" },
                {},
        };

        return list_collection(api, options, &keys, columns);
}

int command_key_remove(Api *api, const Options *options) {
        return remove_items(api, options, &keys);
}

int command_org_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "name", options->arguments[0]);

        return create_item(api, options, &organizations, body, "id");
}

int command_org_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" }, { "NAME", "name" }, { "CREATED", "created_at" }, {}
        };

        return list_collection(api, options, &organizations, columns);
}

int command_user_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "email", options->arguments[0]);

        int r = input_secret(body, "password");
        return r < 0 ? r : create_member(api, options, &users, TAKE_PTR(body), "id");
}

int command_user_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "EMAIL", "email" },
                { "ROLE", "role" },
                { "ORGANIZATION", "organization_id" },
                { "CREATED", "created_at" },
                {},
        };

        return list_collection(api, options, &users, columns);
}

int command_user_set(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss*}", "role", options->value[OPTION_ROLE]), *user = NULL;
        Id id;

        int r = api_resolve(api, &users, options->arguments[0], &id);
        if (r >= 0 && !options->value[OPTION_ROLE])
                r = input_secret(body, "password");
        if (r >= 0)
                r = api_change_once(api, "PATCH", FORMAT("%s/%s", users.path, id.text), body, &user);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(user);
        return r;
}

int command_user_remove(Api *api, const Options *options) {
        return remove_items(api, options, &users);
}

int command_audit(Api *api, const Options *options) {
        static const Column columns[] = {
                { "TIME", "created_at" },
                { "ACTOR", "actor" },
                { "ACTION", "action" },
                { "STATUS", "status" },
                { "PATH", "path" },
                { "REQUEST", "request_id" },
                {},
        };

        return list_collection(api, options, &(Collection) { .path = "/admin/api/v1/audit-log" }, columns);
}
