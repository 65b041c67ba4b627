/* admin.c: the commands for API keys, users and the audit trail. */
#include "lib/base/text.h"
#include "spacectl/account/bounds.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const Collection keys = { "/admin/api/v1/api-keys", "key_", "key", .list_command = "key ls" };
static const Collection minted_keys = { "/v1/minted-keys", "key_", "key", .list_command = "key ls" };
static const Collection users = { "/admin/api/v1/users", "usr_", "user", "user ls", .name_key = "email" };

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

/* Gives the body of a new key. It has bounds if an option asks for them. */
static int describe_key(const Options *options, json_t **ret) {
        auto_json json_t *bounds = NULL;

        int r = bounds_from_options(options, &bounds);
        if (r < 0)
                return r;

        bool is_bounded = options->value[OPTION_AGENT] || json_object_size(bounds) > 0;
        *ret = json_pack("{ss sO* ss* sO*}", "name", options->arguments[0], "scopes",
                         options->lists[OPTION_SCOPE], "expires_in", options->value[OPTION_EXPIRES], "bounds",
                         is_bounded ? bounds : NULL);
        return 0;
}

int command_key_create(Api *api, const Options *options) {
        json_t *body = NULL;

        int r = describe_key(options, &body);
        return r < 0 ? r : create_member(api, options, &keys, body, "key");
}

int command_key_mint(Api *api, const Options *options) {
        auto_json json_t *body = NULL;

        int r = describe_key(options, &body);
        return r < 0 ? r : create_item(api, options, &minted_keys, body, "key");
}

/* An admin manages every key, and anyone else those that they have minted. */
static int choose_keys(Api *api, const Collection **ret) {
        auto_json json_t *identity = NULL;

        int r = api_get(api, "/v1/whoami", &identity);
        *ret = field_is(identity, "role", "admin") ? &keys : &minted_keys;
        return r;
}

int command_key_set(Api *api, const Options *options) {
        auto_json json_t *bounds = NULL, *key = NULL;
        const Collection *collection;
        Id id;

        int r = bounds_from_options(options, &bounds);
        if (r >= 0 && json_object_size(bounds) == 0)
                return report(-EINVAL, "give a bound to change; see 'spacectl key set --help'");
        if (r >= 0)
                r = choose_keys(api, &collection);
        if (r >= 0)
                r = api_resolve(api, collection, options->arguments[0], &id);
        if (r < 0)
                return r;

        auto_json json_t *body = json_pack("{sO}", "bounds", bounds);
        r = api_change_once(api, "PATCH", FORMAT("%s/%s", collection->path, id.text), body, &key);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(key);
        for_each_text(sandbox, field(key, "sandboxes_past_bounds"))
                notice("%s keeps a size, a template or a volume that the key no longer allows; 'spacectl rm' deletes it",
                       sandbox);
        return r;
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
                { "MAX SANDBOXES", "bounds.max_sandboxes" },
                { "MINTED BY", "parent_id" },
                {},
        };
        const Collection *collection;

        int r = choose_keys(api, &collection);
        return r < 0 ? r : list_collection(api, options, collection, columns);
}

int command_key_remove(Api *api, const Options *options) {
        const Collection *collection;

        int r = choose_keys(api, &collection);
        return r < 0 ? r : remove_items(api, options, collection);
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
