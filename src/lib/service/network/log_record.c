/* log_record.c: checks the text of a record, and chooses the narrowest rule for the traffic that it shows. */
#include "lib/service/network/log_record.h"

#include "lib/base/text.h"
#include "lib/egress/gateway.h"
#include "lib/service/network/network_policy.h"

static const char *host_of(const json_t *record) {
        return field_text_or(record, "host", field_text(record, "address"));
}

json_t *log_record_to_text(const json_t *record) {
        const char *method = field_text_or(record, "method", "");
        int port = (int) field_int(record, "port");

        return json_sprintf("%s%s%s%s%s", method, method[0] ? " " : "", host_of(record) ?: "unnamed traffic",
                            port ? FORMAT(":%d", port) : "", field_text_or(record, "path", ""));
}

static bool has_reason(const json_t *record, const char *words) {
        return strstr(field_text_or(record, "reason", ""), words);
}

/* The gateway does not look into a connection that is allowed outright, and logs it as "tcp" or "tls". On the
 * web's ports such a connection is taken for HTTP, unless the policy in force exempts it. */
static Protocol protocol_of(const json_t *record, const Rules *rules, const Target *target) {
        const char *kind = field_text(record, "kind");

        if (streq(kind, "dns"))
                return PROTOCOL_DNS;
        if (streq(kind, "http"))
                return PROTOCOL_HTTP;
        if (streq(kind, "https") && target->name[0])
                return PROTOCOL_HTTPS;
        if (!target->name[0] || (target->port != HTTP_PORT && target->port != HTTPS_PORT) ||
            (field_is(record, "decision", "allowed") && !rules_judge(rules, target).terminates))
                return PROTOCOL_RAW;
        return streq(kind, "tcp") && target->port == HTTP_PORT ? PROTOCOL_HTTP : PROTOCOL_HTTPS;
}

const char *log_record_read(const json_t *record, const Rules *rules, Attempt *ret) {
        const char *name = field_text(record, "host"), *method = field_text(record, "method");
        Target target = { .port = (uint16_t) field_int(record, "port") };

        if (!host_of(record))
                return "the log has no name or address for it";
        if (field_is(record, "kind", "udp") && target.port == HTTPS_PORT)
                return "it is QUIC, from which clients fall back to TCP";

        target.lacks_address = !ip_parse(field_text(record, "address"), &target.ip);
        if (name ? !host_name_parse(name, strlen(name), target.name) || !is_domain(target.name)
                 : target.lacks_address)
                return "no rule can name this host";
        if (method && !text_is_made_of(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-", 1, METHOD_MAX))
                return "no rule can name this method";

        *ret = (Attempt) { protocol_of(record, rules, &target), target, method,
                           field_text_or(record, "path", "/"), has_reason(record, REASON_AS_POST) };
        return target.port == 0 && ret->protocol != PROTOCOL_DNS ? "the log has no port for it" : NULL;
}

/* Each rule of a policy has one of these words in its label. The gateway's own rules have neither. */
bool log_record_is_beyond_rules(const json_t *record) {
        const char *rule = field_text_or(record, "rule", "");

        return field_is(record, "decision", "denied") && host_of(record) && !strstr(rule, "allow") &&
               !strstr(rule, "deny");
}

/* Gives the rule the record's path, of which the caller lends a copy. If no rule can name exactly that path,
 * an allowed request gets its directory, or else every path. Returns why there is no rule, or NULL. */
static const char *choose_path(DraftRule *rule, char *path) {
        rule->path = path;
        if (strchr(path, '*'))
                return "its path holds a *, which a rule would take for a wildcard";

        bool is_cut = strlen(path) >= LOGGED_PATH_MAX;
        if (!is_cut && !path_pattern_complaint(path, false))
                return NULL;
        if (!rule->was_allowed)
                return is_cut ? "the log has only the start of its path"
                              : "servers differ on where its path leads, so no rule with a path allows it";

        char *last_slash = strrchr(path, '/');
        if (is_cut && last_slash)
                last_slash[1] = '\0';
        path[is_cut && last_slash && !path_pattern_complaint(path, true) ? last_slash - path : 0] = '\0';
        rule->is_prefix = true;
        return NULL;
}

/* All traffic to a port is allowed only where no narrower rule is known to do: the traffic is not HTTP, or
 * it passed with its requests unseen. */
static Reach reach_of(const json_t *record, const Attempt *attempt) {
        if (attempt->protocol == PROTOCOL_DNS)
                return REACH_PROBE;
        if (attempt->protocol == PROTOCOL_RAW)
                return REACH_PORT;
        if (attempt->method)
                return REACH_REQUESTS;
        return field_is(record, "decision", "allowed") && !has_reason(record, REASON_JUDGED) ? REACH_PORT
                                                                                             : REACH_PROBE;
}

int log_record_add_rule(const json_t *record, const Attempt *attempt, Draft *draft,
                        const char **ret_obstacle) {
        const Target *target = &attempt->target;
        IpText address = ip_format(target->ip);
        DraftRule rule = {
                .reach = reach_of(record, attempt),
                .host = FORMAT("%s", target->name[0] ? target->name : address.text),
                .is_address = !target->name[0],
                .port = attempt->protocol == PROTOCOL_DNS ? HTTPS_PORT : target->port,
                .is_raw = attempt->protocol == PROTOCOL_RAW,
                .is_for_lookup = attempt->protocol == PROTOCOL_DNS,
                .was_allowed = !field_is(record, "decision", "denied"),
        };
        char *path = FORMAT("%s", rule.reach == REACH_PROBE ? "/" : field_text_or(record, "path", ""));

        *ret_obstacle = NULL;
        if (rule.reach != REACH_PORT) {
                text_set(rule.method, "%s", rule.reach == REACH_PROBE ? "GET" : attempt->method);
                rule.counts_as_post =
                        rule.reach == REACH_REQUESTS && attempt->has_body && method_is_safe(rule.method);
                *ret_obstacle = choose_path(&rule, path);
        }
        return *ret_obstacle ? 0 : draft_add(draft, &rule);
}
