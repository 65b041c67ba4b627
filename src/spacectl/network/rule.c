/* rule.c: takes a typed rule apart into its methods, its host, its port and its path. */
#include "spacectl/network/rule.h"

#include <ctype.h>

#include "lib/base/text.h"
#include "lib/settings/values.h"

#define NOT_A_RULE                                                                                           \
        "is not a destination such as pypi.org, *.example.com:8443 or 192.0.2.0/24, "                        \
        "nor a rule such as 'GET api.example.com/v1/**'"

static bool add_methods(json_t *rule, char *text) {
        auto_json json_t *methods = json_array();

        for (char *method, *rest; (method = strtok_r(text, ", ", &rest)); text = NULL) {
                if (!streq(method, "*") && !text_is_made_of(method, LETTERS "_-", 1, SIZE_MAX))
                        return false;

                for (char *c = method; *c; c++)
                        *c = (char) toupper(*c);
                json_array_append_new(methods, json_string(method));
        }
        return json_array_size(methods) > 0 && json_object_set(rule, "methods", methods) >= 0;
}

/* Returns the length of the host with its port. Directly after an address, /24 is a range and not a path. */
static size_t authority_length(const char *text) {
        size_t length = strcspn(text, "/");
        Address address;

        if (!text[length] || !address_parse(FORMAT("%.*s", (int) length, text), &address))
                return length;

        const char *bits = text + length + 1;
        size_t digits = strspn(bits, DIGITS);
        return digits > 0 && strchr(":/", bits[digits]) ? length + 1 + strcspn(bits, "/") : length;
}

static bool add_authority(json_t *rule, char *host) {
        char *colon = strchr(host, ':');
        int64_t port = 0;
        Address address;

        /* An IPv6 address has several colons, and cannot be given a port. */
        if (colon && colon == strrchr(host, ':')) {
                *colon = '\0';
                if (parse_decimal(colon + 1, UINT16_MAX, &port) < 0 || port == 0)
                        return false;
        }

        bool is_address = address_parse(host, &address);
        const char *kind = strchr(host, '/') ? "cidr"
                           : is_address      ? "ip"
                           : host[0] == '*'  ? "wildcard_domain"
                                             : "domain";
        return host[0] && json_object_update_new(rule, json_pack("{ss so*}", kind, host, "port",
                                                                 port ? json_integer(port) : NULL)) >= 0;
}

const char *rule_from_text(const char *text, json_t **ret) {
        const char *space = strrchr(text, ' '), *destination = space ? space + 1 : text;
        const char *path = destination + authority_length(destination);
        auto_free char *methods = strndup(text, (size_t) (destination - text));
        auto_free char *authority = strndup(destination, (size_t) (path - destination));
        auto_json json_t *rule = json_object();

        if (!methods || !authority || !add_authority(rule, authority) ||
            (space && !add_methods(rule, methods)) ||
            (path[0] && json_object_set_new(rule, "path", json_string(path)) < 0))
                return NOT_A_RULE;

        /* Whoever pastes example.com/ means the whole host, and a deny rule for one page would mislead them.
         */
        if (!space && streq(path, "/"))
                return "would be about the front page alone; leave out the / for the whole host, or name a method";
        if (streq(authority, "all"))
                return "narrows 'all', which takes no method, port or path; name a host";

        *ret = TAKE_PTR(rule);
        return NULL;
}
