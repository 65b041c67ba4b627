/* status.c: the node's readiness, driver and load. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/commands.h"

#define EXIT_NOT_READY 1

static void print_load(const json_t *node, const char *label, const char *key, const char *unit) {
        print_entry(label,
                    FORMAT("%" PRId64 " of %" PRId64 "%s allocated", field_int(field(node, "allocated"), key),
                           field_int(field(node, "capacity"), key), unit));
}

static void print_node(const json_t *node) {
        putchar('\n');
        print_entry("Node", FORMAT("%s (%s)", field_text_or(node, "id", "-"),
                                   field_bool(node, "ready") ? "ready" : "not ready"));
        print_entry("Driver", field_text_or(node, "driver", "none"));
        if (*field_text_or(node, "driver_reason", ""))
                print_entry("", field_text_or(node, "driver_reason", ""));
        if (field(node, "driver"))
                print_entry("Isolation", field_bool(node, "hardware_isolation")
                                                 ? "hardware (KVM)"
                                                 : "emulation, which is not a security boundary");

        /* Only admins are told. */
        if (field(node, "capacity")) {
                print_load(node, "vCPUs", "vcpu", "");
                print_load(node, "Memory", "memory_mib", " MiB");
                print_load(node, "Disk", "disk_mib", " MiB");
        }
}

int command_status(Api *api, const Options *options) {
        auto_json json_t *status = NULL;
        int r = api_get(api, "/v1/status", &status);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(status);
        else {
                const json_t *nodes = field(status, "nodes");

                print_entry("API", api->management.url);
                print_entry("Version", field_text_or(status, "version", "-"));
                print_entry("Ready", field_bool(status, "ready") ? "yes" : "no");
                for (size_t i = 0; i < json_array_size(nodes); i++)
                        print_node(json_array_get(nodes, i));
        }
        return field_bool(status, "ready") ? 0 : EXIT_NOT_READY;
}
