/* network_policy.c: checks and normalizes network policies, and the documents that share their destinations.
 * Whatever passes here must mean to a gateway (lib/netpolicy) what it says. Nothing here asks the database:
 * see references.h for that. */
#include "lib/service/network/network_policy.h"

#include <arpa/inet.h>

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/egress/gateway.h"
#include "lib/egress/http.h"
#include "lib/netpolicy/layer.h"
#include "lib/pki/pair.h"
#include "lib/task/offload.h"
#include "lib/task/task.h"

#define DOMAIN_MAX 253
#define LABEL_MAX 63

/* Returns the number of bits in such an address, or 0. */
static int address_bits(const char *text) {
        struct in6_addr address;
        return inet_pton(AF_INET, text, &address) == 1    ? 32
               : inet_pton(AF_INET6, text, &address) == 1 ? 128
                                                          : 0;
}

static bool is_cidr(const char *text) {
        size_t length = strcspn(text, "/");
        int bits = address_bits(FORMAT("%.*s", (int) length, text));
        int64_t prefix;

        return bits > 0 && text[length] == '/' && parse_decimal(text + length + 1, bits, &prefix) >= 0;
}

bool is_domain(const char *text) {
        if (!text || strlen(text) > DOMAIN_MAX || !strchr(text, '.'))
                return false;

        for (;; text++) {
                size_t length = strspn(text, LETTERS DIGITS "-");
                if (length == 0 || length > LABEL_MAX || text[0] == '-' || text[length - 1] == '-')
                        return false;

                text += length;
                if (*text != '.')
                        return *text == '\0';
        }
}

/* A gateway takes such a name for an address, so a rule for it would never match. */
static bool ends_in_number(const char *name) {
        const char *last_dot = strrchr(name, '.');

        return last_dot && text_is_made_of(last_dot + 1, DIGITS, 1, SIZE_MAX);
}

bool is_domain_or_wildcard(const char *name) {
        const char *suffix = startswith(name, "*.");

        return is_domain(suffix ? FORMAT("x.%s", suffix) : name) && !ends_in_number(name);
}

/* Puts a name in lower case, without a dot at its end. */
static char *normalize_name(char *name) {
        size_t length = strlen(name);

        if (length > 0 && name[length - 1] == '.')
                name[length - 1] = '\0';
        text_to_lower(name);
        return name;
}

static bool normalize_domain(json_t *value, const char *prefix) {
        const char *name = normalize_name(FORMAT("%s", json_string_value(value)));

        return is_domain(startswith(name, prefix)) && !ends_in_number(name) &&
               json_string_set(value, name) >= 0;
}

int credential_hosts_normalize(json_t *hosts, Fault *fault) {
        for_each_item(host, hosts) {
                const char *name = normalize_name(FORMAT("%s", json_string_value(host)));

                if (!is_domain(name) && !is_domain_or_wildcard(name))
                        return fail_field(
                                fault, FAULT_INVALID, "hosts",
                                "hosts: \"%.253s\" is not a domain or a pattern such as *.example.com; "
                                "give no scheme, port or path",
                                json_string_value(host));
                if (json_string_set(host, name) < 0)
                        return -ENOMEM;
        }
        return json_dumpb(hosts, NULL, 0, 0) > CREDENTIAL_HOSTS_KIB * KIB
                       ? fail_field(fault, FAULT_INVALID, "hosts", "hosts take over %d KiB; use a wildcard",
                                    CREDENTIAL_HOSTS_KIB)
                       : 0;
}

/* Returns what is wrong with the destination, or NULL. */
static const char *normalize_destination(json_t *destination) {
        int hosts = (field(destination, "ip") != NULL) + (field(destination, "cidr") != NULL) +
                    (field(destination, "domain") != NULL) + (field(destination, "wildcard_domain") != NULL);

        if (hosts != 1)
                return "must have exactly one of ip, cidr, domain and wildcard_domain";
        if (field(destination, "ip"))
                return address_bits(field_text(destination, "ip")) > 0 ? NULL : "is not an IP address";
        if (field(destination, "cidr"))
                return is_cidr(field_text(destination, "cidr")) ? NULL
                                                                : "is not a range such as 192.0.2.0/24";

        if (field(destination, "domain"))
                return normalize_domain(field(destination, "domain"), "")
                               ? NULL
                               : "is not a domain such as example.com";
        return normalize_domain(field(destination, "wildcard_domain"), "*.")
                       ? NULL
                       : "is not a pattern such as *.example.com";
}

static int normalize_list(json_t *list, const char *name, Fault *fault) {
        for (size_t i = 0; i < json_array_size(list); i++) {
                const char *complaint = normalize_destination(json_array_get(list, i));
                if (complaint)
                        return fail_field(fault, FAULT_INVALID, name, "%s[%zu] %s", name, i, complaint);
        }
        return 0;
}

static int normalize_rule(json_t *rule, const char *list, size_t index, Fault *fault) {
        const char *pattern = field_text(rule, "path"), *prefix = field_text(rule, "path_prefix");

        const char *complaint =
                pattern && prefix ? "has both path and path_prefix" : normalize_destination(rule);
        if (complaint)
                return fail_field(fault, FAULT_INVALID, list, "%s[%zu] %s", list, index, complaint);

        complaint = pattern || prefix ? path_pattern_complaint(pattern ?: prefix, prefix) : NULL;
        return complaint ? fail_field(fault, FAULT_INVALID, list, "%s[%zu] has a %s that %s", list, index,
                                      prefix ? "path_prefix" : "path", complaint)
                         : 0;
}

/* The list may have been normalized before, as a template's default policy has. */
static int normalize_rules(json_t *list, bool allows, const char *name, Fault *fault) {
        size_t n_about_requests = 0;

        for (size_t i = 0; i < json_array_size(list); i++) {
                json_t *given = json_array_get(list, i), *rule = field(given, RULE_WRAPPER) ?: given;

                task_yield();
                int r = normalize_rule(rule, name, i, fault);
                if (r < 0)
                        return r;
                if (!rule_is_about_requests(rule))
                        continue;

                if (++n_about_requests > REQUEST_RULES_MAX)
                        return fail_field(fault, FAULT_INVALID, name,
                                          "%s has over %d rules with methods or a path", name,
                                          REQUEST_RULES_MAX);
                if (allows && json_array_set_new(list, i, json_pack("{sO}", RULE_WRAPPER, rule)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

void network_rules_unwrap(json_t *document) {
        json_t *allow = field(document, "allow"), *value;
        const char *key;

        for (size_t i = 0; i < json_array_size(allow); i++)
                if (field(json_array_get(allow, i), RULE_WRAPPER))
                        json_array_set(allow, i, field(json_array_get(allow, i), RULE_WRAPPER));

        json_object_foreach(document, key, value)
                network_rules_unwrap(value);
        for_each_item(item, document)
                network_rules_unwrap(item);
}

static json_t *copy_unwrapped(const json_t *document) {
        json_t *copy = json_deep_copy(document);

        network_rules_unwrap(copy);
        return copy;
}

json_t *network_rules_render(const json_t *document) {
        return offload_transform(copy_unwrapped, document);
}

bool is_reserved_header(const char *name) {
        return startswith(name, "x-space-") ||
               STR_IN_SET(name, "space-credential", "host", "connection", "content-length",
                          "transfer-encoding", "te", "trailer", "upgrade", "keep-alive", "http2-settings",
                          "proxy-authenticate", "proxy-authorization", "proxy-connection");
}

/* This function and the next return what is wrong with a credential rule, or NULL. */
static const char *normalize_binding(json_t *binding, json_t *headers) {
        const char *template = field_text(binding, "value_template"),
                   *place = template ? strstr(template, SECRET_PLACEHOLDER) : NULL;
        char *header = FORMAT("%s", field_text(binding, "header_name"));
        Uuid id;

        text_to_lower(header);
        if (is_reserved_header(header))
                return "binds a header that is reserved";
        if (array_has_text(headers, header))
                return "binds one header twice";
        if (uuid_parse(field_text(binding, "credential_reference_id"), &id) < 0)
                return "has a credential_reference_id that is not a UUID";
        if (template && field(binding, "basic_username"))
                return "has both value_template and basic_username in one binding";
        if (template && (!place || strstr(place + 1, SECRET_PLACEHOLDER)))
                return "has a value_template that does not hold " SECRET_PLACEHOLDER " exactly once";

        json_array_append_new(headers, json_string(header));
        json_object_update_new(
                binding, json_pack("{ss ss}", "header_name", header, "credential_reference_id", id.text));
        return NULL;
}

static const char *normalize_credential_rule(json_t *rule, json_t *rule_ids) {
        const char *prefix = field_text(field(rule, "destination"), "path_prefix"), *complaint = NULL;
        auto_json json_t *headers = json_array();

        if (array_has_text(rule_ids, field_text(rule, "rule_id")))
                return "has the rule_id of an earlier rule";
        if (!normalize_domain(field(field(rule, "destination"), "exact_host"), ""))
                return "has an exact_host that is not a domain such as api.example.com";
        if (prefix && (strchr(prefix, '%') || path_is_ambiguous(prefix, strlen(prefix))))
                return "has a path_prefix that does not start with /, "
                       "or holds one of \\ ? # % // and . or .. as a segment";

        json_array_append(rule_ids, field(rule, "rule_id"));
        for_each_item(binding, field(rule, "credential_header_bindings"))
                complaint = complaint ? complaint : normalize_binding(binding, headers);
        return complaint;
}

static int normalize_credential_rules(json_t *policy, const char *name, Fault *fault) {
        const json_t *rules = field(policy, "network_credential_rules");
        auto_json json_t *rule_ids = json_array();

        if (json_array_size(rules) == 0)
                return 0;
        if (field_is(policy, "tls_interception", "off"))
                return fail_field(fault, FAULT_INVALID, name, "%s need tls_interception, which is off", name);

        for (size_t i = 0; i < json_array_size(rules); i++) {
                const char *complaint = normalize_credential_rule(json_array_get(rules, i), rule_ids);
                if (complaint)
                        return fail_field(fault, FAULT_INVALID, name, "%s[%zu] %s", name, i, complaint);
        }
        return json_object_set_new(policy, "tls_interception", json_string("on")) < 0 ? -ENOMEM : 0;
}

static int normalize_policy(json_t *policy, const char *name, Fault *fault) {
        json_t *egress = field(policy, "egress");
        auto_json json_t *empty_lists = json_pack("{s[] s[]}", "allow", "deny");

        if (json_object_update_missing(egress, empty_lists) < 0 ||
            json_object_set_new(policy, "version", json_string("v1")) < 0)
                return -ENOMEM;

        int r = normalize_rules(field(egress, "allow"), true, FORMAT("%s.egress.allow", name), fault);
        if (r >= 0)
                r = normalize_rules(field(egress, "deny"), false, FORMAT("%s.egress.deny", name), fault);
        if (r >= 0)
                r = normalize_list(field(policy, "tls_interception_exemptions"),
                                   FORMAT("%s.tls_interception_exemptions", name), fault);
        return r < 0 ? r
                     : normalize_credential_rules(policy, FORMAT("%s.network_credential_rules", name), fault);
}

int network_policy_normalize(json_t *policy, Fault *fault) {
        return normalize_policy(policy, "network_policy", fault);
}

int network_ceiling_normalize(json_t *ceiling, const char *name, Fault *fault) {
        return normalize_policy(ceiling, name, fault);
}

int egress_profile_normalize(json_t *profile, Fault *fault) {
        int r = normalize_rules(field(profile, "allow"), true, "allow", fault);
        return r < 0 ? r
                     : normalize_list(field(profile, "tls_interception_exemptions"),
                                      "tls_interception_exemptions", fault);
}

static int check_uplink(const json_t *settings, Fault *fault) {
        const char *source = field_text(settings, "source_address"),
                   *cas = field_text(settings, "trusted_cas");
        Proxy proxy;

        if (field(settings, "proxy") && !proxy_parse(field_text(field(settings, "proxy"), "url"), &proxy))
                return fail_field(fault, FAULT_INVALID, "proxy.url",
                                  "proxy.url must be http://[user:password@]host:port");
        if (source && address_bits(source) != 32)
                return fail_field(fault, FAULT_INVALID, "source_address",
                                  "source_address must be an IPv4 address of the node");
        if (cas && (strstr(cas, "PRIVATE KEY") || certificates_parse(cas, NULL) <= 0))
                return fail_field(fault, FAULT_INVALID, "trusted_cas",
                                  "trusted_cas must be certificates in PEM, and no key");
        for_each_text(resolver, field(settings, "resolvers"))
                if (address_bits(resolver) == 0)
                        return fail_field(fault, FAULT_INVALID, "resolvers",
                                          "resolvers: \"%s\" is not an IP address", resolver);
        for_each_item(range, field(settings, "private_ranges"))
                if (!field(range, "ip") && !field(range, "cidr"))
                        return fail_field(fault, FAULT_INVALID, "private_ranges",
                                          "each of private_ranges must have an ip or a cidr");
        return normalize_list(field(settings, "private_ranges"), "private_ranges", fault);
}

int egress_settings_normalize(json_t *settings, Fault *fault) {
        const char *api;
        json_t *policy;

        int r = field(settings, "ceiling") ? normalize_policy(field(settings, "ceiling"), "ceiling", fault)
                                           : 0;
        json_object_foreach(field(settings, "default_policies"), api, policy) {
                const char *name = FORMAT("default_policies.%s", api);

                if (json_array_size(field(policy, "network_credential_rules")) > 0)
                        return fail_field(fault, FAULT_INVALID, name,
                                          "%s is for every organization, so it can name no credential", name);
                if (r >= 0)
                        r = normalize_policy(policy, name, fault);
        }
        return r < 0 ? r : check_uplink(settings, fault);
}
