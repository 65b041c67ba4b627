/* policy_in_force.c: loads a sandbox's rules to show them, to judge one attempt, or to suggest others. */
#include "lib/service/network/policy_in_force.h"

#include <inttypes.h>

#include "lib/model/egress_config.h"
#include "lib/netpolicy/config.h"
#include "lib/service/network/network_log.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/suggestion.h"
#include "lib/service/sandbox/sandboxes.h"
#include "lib/task/offload.h"

/* The total is more than a sandbox's log keeps. */
#define RECORDS_PER_PAGE 250
#define RECORDS_MAX 12000

#define auto_rules auto_cleanup(rules_done)

/* The caller must have checked that the sandbox is theirs to see. */
static int load_config(Caller *caller, const Uuid *sandbox, json_t **ret) {
        int r = egress_config_load(caller->service->db, sandbox->text, ret);

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : r;
}

typedef struct RuleSource {
        const json_t *config;
        Rules *rules;
} RuleSource;

static int parse_rules(void *userdata) {
        const RuleSource *source = userdata;

        return rules_parse(source->config, source->rules);
}

static int load_rules(Caller *caller, const Uuid *sandbox, json_t **ret_config, Rules *rules) {
        int r = sandbox_require(caller, sandbox);
        if (r >= 0)
                r = load_config(caller, sandbox, ret_config);
        return r < 0 ? r
                     : offload_if(json_is_large(*ret_config), parse_rules,
                                  &(RuleSource) { *ret_config, rules });
}

static json_t *render_list(const RuleList *list) {
        json_t *rules = json_array();

        for_each_rule(rule, list)
                json_array_append(rules, rule->json);
        return rules;
}

static json_t *render_set(const RuleSet *set) {
        auto_json json_t *about_requests = render_list(&set->requests);
        json_t *rules = render_list(&set->hosts);

        json_array_extend(rules, about_requests);
        return rules;
}

/* A layer's label is made to stand before the name of a rule, so it ends in a colon. The policy has none. */
static json_t *render_layer(const Layer *layer) {
        const char *colon = strrchr(layer->label, ':');

        return json_pack("{so ss so so so}", "name",
                         colon ? json_stringn(layer->label, (size_t) (colon - layer->label))
                               : json_string("policy"),
                         "default_action", layer->allows_by_default ? "allow" : "deny", "allow",
                         render_set(&layer->allow), "deny", render_set(&layer->deny),
                         "tls_interception_exemptions", render_list(&layer->exempt));
}

/* The fields are named one by one, so that the sealed ones of E2B's options stay out. */
static json_t *render_policy(const json_t *stored) {
        static const char *const optional[] = { "profiles", "tls_interception", "tls_interception_exemptions",
                                                "network_credential_rules", "limits" };
        json_t *policy = json_pack("{ss s{ss s[] s[]}}", "version", "v1", "egress", "default_action", "deny",
                                   "allow", "deny");

        json_object_update(field(policy, "egress"), field(stored, "egress"));
        for (size_t i = 0; i < ELEMENTSOF(optional); i++)
                if (field(stored, optional[i]))
                        json_object_set(policy, optional[i], field(stored, optional[i]));
        network_rules_unwrap(policy);
        return policy;
}

/* Of E2B's options, only the hosts are shown. */
static json_t *render_e2b_options(const json_t *stored, const Rules *rules) {
        const json_t *proxy = field(stored, "socks_proxy");
        json_t *hosts = rules->transformed.count > 0 ? json_array() : NULL;

        for_each_rule(rule, &rules->transformed)
                json_array_append_new(hosts,
                                      json_sprintf("%s%s", rule->name[0] == '.' ? "*" : "", rule->name));
        return json_pack("{so* so*}", "header_transforms", hosts, "socks_proxy",
                         proxy ? json_pick(proxy, "host", "port") : NULL);
}

int policy_in_force_describe(Caller *caller, const Uuid *sandbox, json_t **ret) {
        auto_json json_t *config = NULL;
        auto_rules Rules rules = {};

        int r = load_rules(caller, sandbox, &config, &rules);
        if (r < 0)
                return r;

        json_t *layers = json_array();
        for (size_t i = 0; i < rules.n_layers; i++)
                json_array_append_new(layers, render_layer(&rules.layers[i]));

        int64_t bytes_per_second = config_bytes_per_second(config);
        json_t *in_force =
                json_pack("{sO so so s{sI so*}}", "source", field(config, "policy_source"), "layers", layers,
                          "private_ranges", render_list(&rules.private_ranges), "limits", "max_connections",
                          (json_int_t) config_max_connections(config), "bytes_per_second",
                          bytes_per_second > 0 ? json_integer(bytes_per_second) : NULL);

        in_force = json_merge(in_force, render_e2b_options(field(config, "policy"), &rules));
        *ret = json_merge(render_policy(field(config, "policy")), json_pack("{so}", "in_force", in_force));
        return *ret ? 0 : -ENOMEM;
}

int policy_in_force_check(Caller *caller, const Uuid *sandbox, const Attempt *attempt, json_t **ret) {
        auto_json json_t *config = NULL;
        auto_rules Rules rules = {};

        int r = load_rules(caller, sandbox, &config, &rules);
        if (r < 0)
                return r;

        Ruling ruling = attempt_judge(&rules, attempt);
        text_make_printable(ruling.verdict.rule);
        *ret = json_pack("{ss ss ss sb sb}", "decision", ruling.verdict.allowed ? "allowed" : "denied",
                         "rule", ruling.verdict.rule, "stage", ruling.stage, "intercepted",
                         ruling.is_intercepted, "depends_on_address",
                         attempt_depends_on_address(&rules, attempt));
        return *ret ? 0 : -ENOMEM;
}

/* The newest records come first, so a guest that goes on writing cannot make this last. */
static int read_log(Caller *caller, const Uuid *sandbox, Suggestion *suggestion) {
        PageRequest request = { BY_SEQUENCE, .limit = RECORDS_PER_PAGE };

        for (int n_read = 0; n_read < RECORDS_MAX; n_read += RECORDS_PER_PAGE) {
                auto_page PageRows page = {};

                int r = network_log_list(caller, sandbox, true, &request, &page);
                for_each_item(row, page.rows) {
                        if (r >= 0)
                                r = suggestion_add(suggestion, field(row, "record"));
                        request.after = text_set(request.position, "%" PRId64, field_int(row, "sequence"));
                        task_yield();
                }
                if (r < 0 || !page.has_more)
                        return r;
        }
        return suggestion_leave_out(suggestion, "older records", "only the newest are read");
}

int policy_suggest(Caller *caller, const Uuid *sandbox, json_t *profiles, json_t **ret) {
        auto_json json_t *config = NULL, *known = NULL;
        auto_suggestion Suggestion *suggestion = NULL;

        int r = sandbox_require_record(caller, sandbox);
        if (r >= 0)
                r = load_config(caller, sandbox, &config);
        if (r >= 0)
                r = db_row(caller->service->db, &known,
                           SQL("SELECT coalesce(jsonb_object_agg(name, profile), '{}') AS profiles "
                               "FROM egress_profiles"));
        if (r < 0)
                return r;

        for_each_text(name, profiles)
                if (!field(field(known, "profiles"), name))
                        return fail_field(&caller->fault, FAULT_INVALID, "profiles",
                                          "there is no profile \"%s\"", name);

        r = suggestion_new(config, field(known, "profiles"), profiles, &suggestion);
        if (r >= 0)
                r = read_log(caller, sandbox, suggestion);
        return r < 0 ? r : suggestion_finish(suggestion, ret);
}
