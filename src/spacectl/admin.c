/* admin.c: the commands for API keys and organizations. */
#include "commands.h"
#include "lib/base/text.h"
#include "list.h"
#include "report.h"

static const Collection keys = { "/admin/api/v1/api-keys", "key_", "key", "key ls" };
const Collection organizations = { "/admin/api/v1/organizations", "org_", "organization", "org ls" };

/* Without --json, prints one field of the new item. */
static int create(Api *api, const Options *options, const Collection *collection, const json_t *body,
                  const char *shown) {
        if (!body)
                return report_oom();

        auto_json json_t *item = NULL;
        Id value;
        int r = api_change_once(api, "POST", collection->path, body, &item);
        if (r >= 0)
                r = id_from_field(item, shown, &value);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(item);
        else
                print_line(value.text);
        return 0;
}

int command_key_create(Api *api, const Options *options) {
        const char *wanted = options->value[OPTION_ORG];
        Id organization;

        int r = wanted ? api_resolve(api, &organizations, wanted, &organization) : 0;
        if (r < 0)
                return r;

        auto_json json_t *body =
                json_pack("{ss ss* ss*}", "name", options->arguments[0], "role", options->value[OPTION_ROLE],
                          "organization_id", wanted ? organization.text : NULL);
        return create(api, options, &keys, body, "key");
}

int command_key_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "NAME", "name" },
                { "ROLE", "role" },
                { "PREFIX", "prefix" },
                { "ORGANIZATION", "organization_id" },
                { "CREATED", "created_at" },
                {},
        };

        return list_collection(api, options, &keys, columns);
}

int command_key_remove(Api *api, const Options *options) {
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                Id id;
                int r = api_resolve(api, &keys, options->arguments[i], &id);
                if (r >= 0)
                        r = api_change_once(api, "DELETE", FORMAT("%s/%s", keys.path, id.text), NULL, NULL);
                if (r < 0)
                        result = r;
        }
        return result;
}

int command_org_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "name", options->arguments[0]);

        return create(api, options, &organizations, body, "id");
}

int command_org_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" }, { "NAME", "name" }, { "CREATED", "created_at" }, {}
        };

        return list_collection(api, options, &organizations, columns);
}
