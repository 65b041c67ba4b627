/* enrol.c: checks the chart's description of a pod, and makes the state that of a member of its rack. */

#include "admin/container/container.h"
#include "admin/rack/rack.h"
#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/netpolicy/rules.h"

#define WHITESPACE " \t\r\n"

int pod_read_secret(const char *name, Buffer *out) {
        auto_buffer Buffer text = {};

        int r = file_load(FORMAT(POD_FILES "/%s", name), MIB, &text);
        if (r < 0)
                return r;

        const char *start = buffer_data(&text) + strspn(buffer_data(&text), WHITESPACE);
        size_t length = strlen(start);
        while (length > 0 && strchr(WHITESPACE, start[length - 1]))
                length--;
        return buffer_printf(out, "%.*s", (int) length, start);
}

/* Private ranges are closed to guests anyway. Nothing tells a pod all of a cluster's other ranges, under
 * every network plug-in, but its own address, its machine's and the API's show whether there are any. Guests
 * have no IPv6. */
static int check_cluster_is_closed(const json_t *pod, Fault *fault) {
        auto_json json_t *open = json_pack("{s{s{ss}} sO*}", "policy", "egress", "default_action", "allow",
                                           "cluster", field(pod, "cluster"));
        auto_cleanup(rules_done) Rules rules = {};
        const char *whose;
        json_t *addresses;

        int r = rules_parse(open, &rules);
        json_object_foreach(field(pod, "addresses"), whose, addresses)
                for (char *rest = FORMAT("%s", json_string_value(addresses) ?: ""); r >= 0 && rest;) {
                        const char *address = strsep(&rest, ",");
                        Target target = { .port = 443 };

                        if (ip_parse(address, &target.ip) && rules_judge(&rules, &target).allowed)
                                return fail(
                                        fault, FAULT_PRECONDITION,
                                        "guests could reach the cluster: %s, the address of %s, is in no "
                                        "private range; list all such ranges in the value cluster.networks",
                                        address, whose);
                }
        return r;
}

static int take_keys(Fault *fault) {
        auto_buffer Buffer secret = {};

        int r = fault_explain(fault, pod_read_secret("rack-secret", &secret),
                              "read the Secret's rack-secret");
        if (r >= 0)
                r = pod_derive_keys(buffer_data(&secret), fault);
        if (r == 0)
                log_warning(
                        "The Secret's rack-secret is not the one that this pod first had. The pod keeps its "
                        "keys, but no new pod can join the rack until that value is back");
        return r;
}

static int take_node_id(const json_t *pod, Uuid *ret, Fault *fault) {
        const char *address = field_text_or(pod, "address", "");
        Digest seed = sha256_hex(address, strlen(address));

        if (file_exists(NODE_ID_FILE))
                return node_read_id(ret, fault);

        int r = uuid_parse_compact(FORMAT("%.12s8%.3s8%.15s", seed.text, seed.text + 12, seed.text + 15),
                                   ret);
        return r < 0 ? r : member_put_file(NODE_ID_FILE, ret->text, WORKER_ID, fault);
}

static int load_database(const json_t *pod, json_t **ret, Fault *fault) {
        auto_buffer Buffer ca = {};

        int r = fault_explain(fault, pod_read_secret("database-ca", &ca), "read the database's CA");
        if (r >= 0)
                *ret = json_pack("{sO ss}", "hosts", field(field(pod, "database"), "hosts"), "ca",
                                 buffer_data(&ca));
        return r < 0 || *ret ? r
                             : fail(fault, FAULT_INVALID, "the database's CA must be certificates in PEM");
}

static int prepare_database(const json_t *pod, const json_t *database, Fault *fault) {
        auto_buffer Buffer password = {};

        int r = fault_explain(fault, pod_read_secret("database-password", &password),
                              "read the database's password");
        auto_json json_t *request = json_merge(
                json_deep_copy(database), json_pack("{sO ss}", "user", field(field(pod, "database"), "user"),
                                                    "password", buffer_data(&password)));
        return r < 0 ? r : database_prepare(request, fault);
}

/* Pods publish their CA once they are in a rack. A pod with no state that finds it there must not found a
 * second rack behind the same Service, be it on a database of its own or on an outside one that is still
 * empty.
 *
 * The pod that founds a rack on the bundled database is no member until pod_start() has done so. One that
 * began with that database learns of an outside one from `rack database`, which moves the data there. */
static int write_membership(const json_t *pod, const Uuid *node, Fault *fault) {
        auto_json json_t *stored = member_load(), *database = NULL;
        bool may_found = !stored && !file_exists(POD_FILES "/published-ca");
        bool is_outside = field(pod, "database") &&
                          (stored ? field(stored, "database") != NULL : !file_exists(STATE "/postgresql/17"));

        if (may_found && !is_outside && field_int(pod, "ordinal") == 0)
                return 0;

        int r = is_outside ? load_database(pod, &database, fault) : 0;
        if (r >= 0 && is_outside)
                r = may_found ? prepare_database(pod, database, fault) : database_adopt(database, fault);
        if (r < 0)
                return r;

        json_t *member = json_incref(stored)
                                 ?: json_pack("{ss s{s[O]}}", "node", node->text, "directory",
                                              "database_hosts", field(pod, "shared_name"));
        auto_json json_t *changed = json_merge(member, json_pick(pod, "address", "shared_name"));
        if (is_outside)
                json_object_set(changed, "database", database);
        return changed ? file_replace_json(RACK_FILE, changed) : -ENOMEM;
}

int pod_enrol(const json_t *pod, Fault *fault) {
        auto_free char *text = json_dumps(pod, 0);
        Uuid node;

        int r = text ? check_cluster_is_closed(pod, fault) : -ENOMEM;
        if (r >= 0)
                r = take_keys(fault);
        if (r >= 0)
                r = take_node_id(pod, &node, fault);
        if (r >= 0)
                r = RUN(fault, "install", "--directory", "--mode=700", "--owner=postgres", "--group=postgres",
                        STATE "/postgresql");
        if (r >= 0)
                r = write_membership(pod, &node, fault);
        return r < 0 ? r : file_replace(POD_FILE, text, 0644, 0);
}
