/* policy.c: the commands for network policies, profiles, the operator's egress settings and the network log.
 */
#include "spacectl/network/policy.h"

#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/network/rule.h"

#define PROFILES_PATH "/admin/api/v1/egress-profiles"

static int add_rules(json_t *list, const json_t *texts) {
        for_each_text(text, texts) {
                json_t *rule = NULL;

                if (streq(text, "all"))
                        continue;

                const char *complaint = rule_from_text(text, &rule);
                if (complaint)
                        return report(-EINVAL, "'%s' %s", text, complaint);
                if (json_array_append_new(list, rule) < 0)
                        return report_oom();
        }
        return 0;
}

int policy_from_options(const Options *options, json_t **ret) {
        json_t *const *lists = options->lists;
        bool has_rules = lists[OPTION_ALLOW] || lists[OPTION_DENY] || lists[OPTION_PROFILE];

        if (options->value[OPTION_POLICY] && has_rules)
                return report(-EINVAL, "give --policy, or --allow, --deny and --profile, and not both");
        if (!has_rules)
                return options->value[OPTION_POLICY] ? input_json(options->value[OPTION_POLICY], ret) : 0;
        if (array_has_text(lists[OPTION_DENY], "all") && (lists[OPTION_ALLOW] || lists[OPTION_PROFILE]))
                return report(-EINVAL,
                              "--deny all allows nothing; what --allow does not name is denied anyway");

        *ret = json_pack("{s{ss s[] s[]} sO*}", "egress", "default_action",
                         array_has_text(lists[OPTION_ALLOW], "all") ? "allow" : "deny", "allow", "deny",
                         "profiles", lists[OPTION_PROFILE]);

        int r = add_rules(field(field(*ret, "egress"), "allow"), lists[OPTION_ALLOW]);
        return r < 0 ? r : add_rules(field(field(*ret, "egress"), "deny"), lists[OPTION_DENY]);
}

int command_net_set(Api *api, const Options *options) {
        auto_json json_t *policy = NULL, *handle = NULL, *operation = NULL;
        Id id;

        int r = policy_from_options(options, &policy);
        if (r >= 0 && !policy)
                return report(-EINVAL, "give --allow, --profile or --policy; or --deny all, for no network");

        auto_json json_t *body = json_pack("{s{ss sO}}", "network_policy", "mode", "set", "policy", policy);
        if (r >= 0)
                r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        if (r >= 0)
                r = api_change(api, "PATCH", FORMAT("%s/%s", sandboxes.path, id.text), body, &handle);
        if (r >= 0)
                r = api_await(api, handle, &operation);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(operation);
        return r;
}

static void add_summary(json_t *record) {
        const char *host = field_text_or(record, "host", field_text_or(record, "address", "-"));
        const char *request = field(record, "method") ? FORMAT("%s %s", field_text(record, "method"),
                                                               field_text_or(record, "path", ""))
                                                      : NULL;

        json_object_set_new(record, "target",
                            json_string(field(record, "port")
                                                ? FORMAT("%s:%d", host, (int) field_int(record, "port"))
                                                : host));

        /* The reason for a refusal names its request. The reason of an allowed request is only a remark. */
        bool shows_request = request && field_is(record, "decision", "allowed");
        json_object_set_new(record, "detail",
                            json_string(shows_request ? request : field_text_or(record, "reason", request)));
}

int command_net_log(Api *api, const Options *options) {
        static const Column columns[] = {
                { "TIME", "time" },         { "SANDBOX", "sandbox_id" }, { "KIND", "kind" },
                { "DECISION", "decision" }, { "TARGET", "target" },      { "COUNT", "count" },
                { "RULE", "rule" },         { "DETAIL", "detail" },      {},
        };
        auto_json json_t *records = NULL;
        Id id = {};

        if (options->argument_count > 1)
                return report(-EINVAL, "usage: spacectl net log [OPTION...] [SANDBOX]");

        int r = options->argument_count > 0 ? api_resolve(api, &sandboxes, options->arguments[0], &id) : 0;
        if (r >= 0)
                r = api_list(api,
                             &(Collection) {
                                     .path = id.text[0] ? FORMAT("%s/%s/network-log", sandboxes.path, id.text)
                                                        : "/v1/network-log" },
                             &records);
        if (r < 0)
                return r;
        if (options->value[OPTION_JSON]) {
                print_json(records);
                return 0;
        }

        for_each_item(record, records)
                add_summary(record);
        print_table(columns, records);
        return 0;
}

int command_net_settings(Api *api, const Options *options) {
        const char *wanted = options->value[OPTION_ORG];
        auto_json json_t *given = NULL, *settings = NULL;
        Id id = {};

        if (options->argument_count > 1)
                return report(-EINVAL, "usage: spacectl net settings [OPTION...] [FILE]");

        int r = options->argument_count > 0 ? input_json(options->arguments[0], &given) : 0;
        if (r >= 0 && wanted)
                r = api_resolve(api, &organizations, wanted, &id);

        const char *path =
                wanted ? FORMAT("%s/%s/egress", organizations.path, id.text) : "/admin/api/v1/egress";
        if (r >= 0)
                r = given ? api_change_once(api, "PUT", path, given, &settings)
                          : api_get(api, path, &settings);
        if (r >= 0 && (!given || options->value[OPTION_JSON]))
                print_json(settings);
        return r;
}

int command_profile_list(Api *api, const Options *options) {
        static const Column columns[] = { { "NAME", "name" }, { "DESCRIPTION", "description" }, {} };

        return list_collection(api, options, &(Collection) { .path = "/v1/egress-profiles" }, columns);
}

static int change_profile(Api *api, const char *method, const char *name, const json_t *body, json_t **ret) {
        if (!text_is_made_of(name, LETTERS DIGITS "._-", 1, 128))
                return report(-EINVAL, "'%s' is not a name for a profile", name);
        return api_change_once(api, method, FORMAT(PROFILES_PATH "/%s", name), body, ret);
}

int command_profile_set(Api *api, const Options *options) {
        auto_json json_t *given = NULL, *profile = NULL;

        int r = input_json(options->arguments[1], &given);
        if (r >= 0)
                r = change_profile(api, "PUT", options->arguments[0], given, &profile);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(profile);
        return r;
}

int command_profile_remove(Api *api, const Options *options) {
        return change_profile(api, "DELETE", options->arguments[0], NULL, NULL);
}
