/* bounds.c: turns options into a key's bounds, and prints those that are in force. */
#include "spacectl/account/bounds.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"

/* The option has names with commas between them, or "none". */
static int add_list(json_t *bounds, const Options *options, OptionId id) {
        const char *given = options->value[id], *name = known_options[id].name;
        if (!given)
                return 0;

        auto_json json_t *list = json_array();
        auto_free char *copy = strdup(given);
        if (!copy)
                return report_oom();

        for (char *rest = streq(given, "none") ? NULL : copy, *item; (item = strsep(&rest, ","));) {
                if (!item[0])
                        return report(-EINVAL,
                                      "--%s takes names with commas between them, '*' or none, not '%s'",
                                      name, given);
                json_array_append_new(list, json_string(item));
        }
        return json_object_set(bounds, name, list) < 0 ? report_oom() : 0;
}

int bounds_from_options(const Options *options, json_t **ret) {
        const char *lifetime = options->value[OPTION_MAX_LIFETIME],
                   *ports = options->value[OPTION_PUBLIC_PORTS];
        auto_json json_t *network = NULL;
        usec_t span = 0;

        if (lifetime && (duration_parse(lifetime, &span) < 0 || span % SEC != 0))
                return report(-EINVAL, "--max-lifetime takes whole seconds, such as 90s, 2h or 7d, not '%s'",
                              lifetime);
        if (ports && !STR_IN_SET(ports, "yes", "no"))
                return report(-EINVAL, "--public-ports takes yes or no, not '%s'", ports);

        int r = policy_from_options(options, &network);
        if (r < 0)
                return r;

        /* clang-format off */
        *ret = json_pack("{sO* so* so* so* so* so* so*}",
                "network", network,
                "max_sandboxes", options_number(options, OPTION_MAX_SANDBOXES),
                "max_vcpu", options_number(options, OPTION_MAX_VCPU),
                "max_memory_mib", options_number(options, OPTION_MAX_MEMORY),
                "max_disk_mib", options_number(options, OPTION_MAX_DISK),
                "max_lifetime_seconds", lifetime ? json_integer(span / SEC) : NULL,
                "public_ports", ports ? json_boolean(streq(ports, "yes")) : NULL);
        /* clang-format on */

        r = add_list(*ret, options, OPTION_TEMPLATES);
        if (r >= 0)
                r = add_list(*ret, options, OPTION_SECRETS);
        return r < 0 ? r : add_list(*ret, options, OPTION_VOLUMES);
}

static void print_list(const char *label, const json_t *list) {
        print_entry(label, json_array_size(list) > 0 ? JOIN(list, " ") : "none");
}

static void print_ceiling(const char *label, const json_t *ceiling) {
        const json_t *egress = field(ceiling, "egress");
        bool is_closed = field_is(egress, "default_action", "deny") &&
                         json_array_size(field(egress, "allow")) == 0 &&
                         json_array_size(field(ceiling, "profiles")) == 0;
        auto_free char *text = json_dumps(ceiling, JSON_COMPACT);

        print_entry(label, is_closed ? "none" : text ?: "-");
}

void print_bounds(const json_t *identity) {
        const json_t *bounds = field(identity, "bounds");
        if (!bounds)
                return;

        print_entry("Sees", "only its own sandboxes");
        print_entry("At most",
                    FORMAT("%" PRId64 " sandboxes, each with %" PRId64 " vCPUs, %" PRId64 " MiB of memory, "
                           "%" PRId64 " MiB of disk and %" PRId64 " s of life",
                           field_int(bounds, "max_sandboxes"), field_int(bounds, "max_vcpu"),
                           field_int(bounds, "max_memory_mib"), field_int(bounds, "max_disk_mib"),
                           field_int(bounds, "max_lifetime_seconds")));
        print_ceiling("Network", field(bounds, "network"));
        for_each_item(ceiling, field(identity, "network_ceilings"))
                if (!json_equal(ceiling, field(bounds, "network")))
                        print_ceiling("Within", ceiling);
        print_entry("Ports", field_bool(bounds, "public_ports") ? "private or public" : "private");
        print_list("Templates", field(bounds, "templates"));
        print_list("Secrets", field(bounds, "secrets"));
        print_list("Volumes", field(bounds, "volumes"));
}
