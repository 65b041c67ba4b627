/* network_policy.c: see network_policy.h. */
#include "api/native/network_policy.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "lib/base/text.h"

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

static bool is_domain(const char *text) {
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

/* Returns what is wrong with it, or NULL. */
static const char *normalize_destination(json_t *destination) {
        if (json_object_size(destination) - (field(destination, "port") != NULL) != 1)
                return "must have exactly one of ip, cidr, domain and wildcard_domain";
        if (field(destination, "ip"))
                return address_bits(field_text(destination, "ip")) > 0 ? NULL : "is not an IP address";
        if (field(destination, "cidr"))
                return is_cidr(field_text(destination, "cidr")) ? NULL
                                                                : "is not a range such as 192.0.2.0/24";

        bool wildcard = field(destination, "wildcard_domain");
        json_t *value = field(destination, wildcard ? "wildcard_domain" : "domain");
        char *name = FORMAT("%s", json_string_value(value));

        for (char *p = name; *p; p++)
                *p = (char) (*p == '.' && p[1] == '\0' ? '\0' : tolower((unsigned char) *p));
        if (!is_domain(wildcard ? startswith(name, "*.") : name))
                return wildcard ? "is not a pattern such as *.example.com"
                                : "is not a domain such as example.com";
        return json_string_set(value, name) < 0 ? "cannot be stored" : NULL;
}

static int normalize_list(json_t *list, const char *name, Fault *fault) {
        for (size_t i = 0; i < json_array_size(list); i++) {
                const char *complaint = normalize_destination(json_array_get(list, i));
                if (complaint)
                        return fail_field(fault, FAULT_INVALID, name, "%s[%zu] %s", name, i, complaint);
        }
        return 0;
}

int network_policy_normalize(json_t *policy, Fault *fault) {
        json_t *egress = field(policy, "egress");
        auto_json json_t *empty_lists = json_pack("{s[] s[]}", "allow", "deny");

        if (json_object_update_missing(egress, empty_lists) < 0 ||
            json_object_set_new(policy, "version", json_string("v1")) < 0)
                return -ENOMEM;
        if (field_is(policy, "tls_interception", "off"))
                json_object_del(policy, "tls_interception");

        int r = normalize_list(field(egress, "allow"), "network_policy.egress.allow", fault);
        if (r >= 0)
                r = normalize_list(field(egress, "deny"), "network_policy.egress.deny", fault);
        if (r >= 0)
                r = normalize_list(field(policy, "tls_interception_exemptions"),
                                   "network_policy.tls_interception_exemptions", fault);
        return r;
}
