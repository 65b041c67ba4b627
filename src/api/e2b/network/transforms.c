/* transforms.c: translates E2B's network rules into a policy's header_transforms.
 *
 * A rule sets headers in the requests to one domain. A header's value is split into parts, each of which is
 * either literal text or the ID of the credential that a placeholder stood for. A randomized placeholder is
 * as good as its secret, so a value that has one is stored only as a hash, and the gateway fills the header
 * in only when the guest has sent a value with that hash. */
#include "api/e2b/network/transforms.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/egress/gateway.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/placeholders.h"

#define ANY_PLACEHOLDER "${e2b."
#define RANDOMIZED_PREFIX PLACEHOLDER_PREFIX RANDOM_PLACEHOLDER_MARK
#define IDENTITY_PREFIX ANY_PLACEHOLDER "identity."

/* One domain, while its rules are being translated. */
typedef struct Host {
        const char *name;
        const json_t *secrets;
        json_t *headers; /* By name, in lower case. */
        Fault *fault;
} Host;

static int append(json_t *array, json_t *item) {
        return json_array_append_new(array, item) < 0 ? -ENOMEM : 0;
}

static int append_secret(const Host *host, const char *text, size_t length, json_t *parts) {
        char *placeholder = FORMAT("%.*s", (int) length, text);

        if (startswith(placeholder, IDENTITY_PREFIX))
                return fail(host->fault, FAULT_UNSUPPORTED,
                            "this node does not support iam, so rules cannot use its tokens");
        if (!field(host->secrets, placeholder))
                text_to_lower(placeholder);
        if (!field(host->secrets, placeholder))
                return fail(host->fault, FAULT_INVALID, "rules for %s: there is no secret for %.200s",
                            host->name,
                            startswith(placeholder, RANDOMIZED_PREFIX) ? "a randomized placeholder"
                                                                       : placeholder);
        return append(parts, json_pack("{sO}", "credential_reference_id", field(host->secrets, placeholder)));
}

static int split_value(const Host *host, const char *text, json_t *parts) {
        size_t n_secrets = 0;
        int r = 0;

        while (r >= 0 && *text) {
                const char *next = strstr(text, ANY_PLACEHOLDER), *brace = strchr(text, '}');
                size_t length = next == text && brace  ? (size_t) (brace + 1 - text)
                                : next && next != text ? (size_t) (next - text)
                                                       : strlen(text);

                if (next != text)
                        r = append(parts, json_pack("{ss%}", "text", text, length));
                else if (++n_secrets > BINDINGS_MAX)
                        r = fail(host->fault, FAULT_INVALID,
                                 "rules for %s: a value has more than %d placeholders", host->name,
                                 BINDINGS_MAX);
                else
                        r = append_secret(host, text, length, parts);
                text += length;
        }
        return r;
}

static char *copy_trimmed(const char *text) {
        text += strspn(text, " \t");

        size_t length = strlen(text);
        while (length > 0 && strchr(" \t", text[length - 1]))
                length--;
        return strndup(text, length);
}

static bool is_printable(const char *text) {
        while (*text >= ' ' && *text <= '~')
                text++;
        return *text == '\0';
}

/* A later header replaces an earlier one of its name. Returns 1 if it has a randomized placeholder. */
static int take_header(const Host *host, const char *given_name, const char *given_value) {
        char *name = FORMAT("%s", given_name);
        auto_free char *value = copy_trimmed(given_value);
        auto_json json_t *parts = json_array();

        if (!value)
                return -ENOMEM;

        /* The gateway chooses the encoding, so that it can mask the response. */
        text_to_lower(name);
        if (is_reserved_header(name) || streq(name, "accept-encoding"))
                return fail(host->fault, FAULT_INVALID, "rules for %s: the header %s cannot be set",
                            host->name, name);
        if (!is_printable(value))
                return fail(host->fault, FAULT_INVALID,
                            "rules for %s: the value of %s must be printable ASCII", host->name, name);

        bool is_randomized = strcasestr(value, RANDOMIZED_PREFIX);
        const json_t *earlier = field(host->headers, name);
        if (earlier && (is_randomized || field(earlier, "only_if_sha256")))
                return fail(host->fault, FAULT_INVALID,
                            "rules for %s: %s has a randomized placeholder, so it cannot be set twice",
                            host->name, name);

        int r = split_value(host, value, parts);
        if (r < 0)
                return r;

        Digest digest = sha256_hex(value, strlen(value));
        return json_object_set_new(host->headers, name,
                                   json_pack("{ss sO ss*}", "header_name", name, "parts", parts,
                                             "only_if_sha256", is_randomized ? digest.text : NULL)) < 0
                       ? -ENOMEM
                       : is_randomized;
}

/* Also removes the headers that have a randomized placeholder from the rule, which is then fit to be shown.
 */
static int take_rule(const Host *host, const json_t *rule) {
        json_t *headers = field(field(rule, "transform"), "headers"), *value;
        const char *name;
        void *next;

        json_object_foreach_safe(headers, next, name, value) {
                int r = take_header(host, name, json_string_value(value));
                if (r < 0)
                        return r;
                if (r > 0)
                        json_object_del(headers, name);
        }
        return 0;
}

static int append_transform(const Host *host, json_t *transforms) {
        auto_json json_t *headers = json_array(), *credentials = json_object();
        const char *name;
        json_t *header;

        json_object_foreach(host->headers, name, header) {
                if (json_array_append(headers, header) < 0)
                        return -ENOMEM;
                for_each_item(part, field(header, "parts"))
                        json_object_set(credentials, field_text(part, "credential_reference_id"), part);
        }
        if (json_array_size(headers) > HEADERS_MAX || json_object_size(credentials) > BINDINGS_MAX)
                return fail(host->fault, FAULT_INVALID,
                            "rules for %s: a domain can have %d headers and %d secrets", host->name,
                            HEADERS_MAX, BINDINGS_MAX);

        return append(transforms, json_pack("{ss+ ss sO}", "rule_id", "rules for ", host->name,
                                            host->name[0] == '*' ? "wildcard_domain" : "domain", host->name,
                                            "headers", headers));
}

int e2b_rules_translate(json_t *rules, const json_t *secrets, json_t **ret_transforms, json_t **ret_shown,
                        Fault *fault) {
        auto_json json_t *transforms = json_array(), *shown = json_object();
        const char *given_name;
        json_t *list;

        json_object_foreach(rules, given_name, list) {
                auto_json json_t *headers = json_object();
                char *name = FORMAT("%s", given_name);
                const Host host = { name, secrets, headers, fault };

                text_to_lower(name);
                if (!is_domain_or_wildcard(name))
                        return fail(fault, FAULT_INVALID,
                                    "rules: \"%s\" is not a domain or a pattern such as *.example.com", name);
                if (field(shown, name))
                        return fail(fault, FAULT_INVALID, "rules: %s is there twice", name);

                int r = json_object_set_new(shown, name, json_deep_copy(list)) < 0 ? -ENOMEM : 0;
                for_each_item(rule, field(shown, name))
                        if (r >= 0)
                                r = take_rule(&host, rule);
                if (r >= 0)
                        r = append_transform(&host, transforms);
                if (r < 0)
                        return r;
        }

        *ret_transforms = TAKE_PTR(transforms);
        *ret_shown = TAKE_PTR(shown);
        return 0;
}
