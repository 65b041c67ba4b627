/* warm_pool.c: the commands for warm pools. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const Collection pools = { .path = "/admin/api/v1/warm-pools" };

int command_pool_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "NAME", "name" },
                { "TEMPLATE", "template" },
                { "VCPU", "resources.vcpu" },
                { "MEMORY", "resources.memory_mib" },
                { "DISK", "resources.disk_mib" },
                { "SIZE", "size" },
                { "READY", "ready" },
                { "PROBLEM", "problem" },
                {},
        };

        return list_collection(api, options, &pools, columns);
}

int command_pool_set(Api *api, const Options *options) {
        Id name, organization = {};
        int64_t size;

        if (parse_decimal(options->arguments[1], INT64_MAX, &size) < 0)
                return report(-EINVAL, "a pool's size is a whole number, not '%s'", options->arguments[1]);

        int r = id_from_name(options->arguments[0], "pool", &name);
        if (r >= 0 && options->value[OPTION_ORG])
                r = api_resolve(api, &organizations, options->value[OPTION_ORG], &organization);
        if (r < 0)
                return r;

        auto_json json_t *pool = NULL,
                         *body = json_pack("{sI ss* ss* so}", "size", (json_int_t) size, "template",
                                           options->value[OPTION_TEMPLATE], "organization_id",
                                           organization.text[0] ? organization.text : NULL, "resources",
                                           options_resources(options));
        r = body ? api_change_once(api, "PUT", FORMAT("%s/%s", pools.path, name.text), body, &pool)
                 : report_oom();
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(pool);
        return r;
}

int command_pool_remove(Api *api, const Options *options) {
        Id name;

        int r = id_from_name(options->arguments[0], "pool", &name);
        return r < 0 ? r : api_change_once(api, "DELETE", FORMAT("%s/%s", pools.path, name.text), NULL, NULL);
}
