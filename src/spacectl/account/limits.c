/* limits.c: an organization's quotas, and what it has used. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const char *const names[] = {
        "sandboxes",           "vcpu",          "memory_mib", "storage_mib", "records_mib",
        "requests_per_second", "request_burst", NULL,
};

static int apply_change(json_t *limits, const char *argument) {
        const char *name = FORMAT("%.*s", (int) strcspn(argument, "="), argument),
                   *value = startswith(strchr(argument, '='), "=");
        int64_t number;

        if (!value || !str_in_list(name, names))
                return report(-EINVAL,
                              "'%s' is not NAME=VALUE with one of sandboxes, vcpu, memory_mib, storage_mib, "
                              "records_mib, requests_per_second and request_burst",
                              argument);
        json_object_del(limits, name);
        if (STR_IN_SET(value, "", "none"))
                return 0;
        if (parse_decimal(value, INT64_MAX, &number) < 0)
                return report(-EINVAL, "%s takes a whole number with no unit, or none; not '%s'", name,
                              value);
        return json_object_set_new(limits, name, json_integer(number)) < 0 ? report_oom() : 0;
}

static void print_limits(const json_t *answer) {
        static const Column columns[] = { { "NAME", "name" }, { "USED", "used" }, { "LIMIT", "limit" }, {} };
        auto_json json_t *rows = json_array();
        const char *part;
        json_t *mib;

        for (const char *const *name = names; *name; name++)
                json_array_append_new(rows, json_pack("{ss sO* sO*}", "name", *name, "used",
                                                      field(field(answer, "used"), *name), "limit",
                                                      field(field(answer, "limits"), *name)));
        json_object_foreach(field(field(answer, "used"), "storage"), part, mib)
                json_array_append_new(rows, json_pack("{ss+ sO}", "name", "storage.", part, "used", mib));
        print_table(columns, rows);
}

int command_limits(Api *api, const Options *options) {
        const char *named = options->value[OPTION_ORG];
        auto_json json_t *answer = NULL;
        Id organization = {};

        if (options->argument_count > 0 && !named)
                return report(-EINVAL, "say with --org whose limits to change");

        int r = named ? api_resolve(api, &organizations, named, &organization) : 0;
        const char *path =
                named ? FORMAT("%s/%s/limits", organizations.path, organization.text) : "/v1/limits";
        if (r >= 0)
                r = api_get(api, path, &answer);

        auto_json json_t *limits = json_incref(field(answer, "limits"));
        for (size_t i = 0; r >= 0 && i < options->argument_count; i++)
                r = apply_change(limits, options->arguments[i]);
        if (r >= 0 && options->argument_count > 0) {
                json_decref(TAKE_PTR(answer));
                r = api_change_once(api, "PUT", path, limits, &answer);
        }

        if (r >= 0)
                (options->value[OPTION_JSON] ? print_json : print_limits)(answer);
        return r;
}

static int add_parameter(Buffer *path, const char *name, const char *value) {
        char *escaped = value ? curl_easy_escape(NULL, value, 0) : NULL;
        int r = escaped ? buffer_printf(path, "%c%s=%s", strchr(buffer_data(path), '?') ? '&' : '?', name,
                                        escaped)
                        : 0;

        curl_free(escaped);
        return r < 0 || (value && !escaped) ? report_oom() : 0;
}

int command_usage(Api *api, const Options *options) {
        static const Column columns[] = {
                { "START", "start" },
                { "END", "end" },
                { "ORGANIZATION_ID", "organization_id" },
                { "ORGANIZATION", "organization_name" },
                { "VCPU_SECONDS", "vcpu_seconds" },
                { "MEMORY_MIB_SECONDS", "memory_mib_seconds" },
                { "STORAGE_MIB_SECONDS", "storage_mib_seconds" },
                { "EGRESS_BYTES", "egress_bytes" },
                {},
        };
        const char *const *value = options->value;
        auto_json json_t *records = NULL;
        auto_buffer Buffer path = {};

        int r = buffer_printf(&path, "%s/v1/usage", value[OPTION_ALL] ? "/admin/api" : "");
        if (r >= 0)
                r = add_parameter(&path, "from", value[OPTION_SINCE]);
        if (r >= 0)
                r = add_parameter(&path, "to", value[OPTION_UNTIL]);
        if (r >= 0)
                r = add_parameter(&path, "interval", value[OPTION_BY]);
        if (r >= 0)
                r = api_list(api, &(Collection) { .path = buffer_data(&path) }, &records);

        if (r >= 0 && value[OPTION_CSV])
                print_csv(columns, records);
        else if (r >= 0)
                list_print(options, records, columns);
        return r;
}
