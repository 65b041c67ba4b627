/* rack_nodes.c: the commands that take a rack's nodes out of service and back, and that upgrade them in turn.
 */
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define READY_TIMEOUT (15 * MINUTE)

void print_rack_nodes(const json_t *nodes) {
        static const Column columns[] = {
                { "ID", "id" },
                { "NAME", "name" },
                { "ADDRESS", "address" },
                { "STATE", "state" },
                { "RELEASE", "version" },
                { "SANDBOXES", "sandboxes" },
                { "MEMORY", "allocated.memory_mib" },
                { "OF", "capacity.memory_mib" },
                { "UNSTORED", "unstored_snapshots" },
                {},
        };

        print_table(columns, nodes);
        for_each_item(node, nodes) {
                if (field(node, "drain_problem"))
                        notice("the drain of %s has stopped: %s", field_text_or(node, "address", "-"),
                               field_text_or(node, "drain_problem", ""));
                if (field(node, "store_problem"))
                        notice("%s cannot upload: %s", field_text_or(node, "address", "-"),
                               field_text_or(node, "store_problem", ""));
        }
}

int node_resolve(Api *api, const char *name, Id *ret) {
        auto_json json_t *rack = NULL;
        const json_t *found = NULL;
        Uuid id;

        if (uuid_parse(name, &id) >= 0)
                return id_from_name(id.text, "node", ret);

        int r = api_get(api, RACK_PATH, &rack);
        for_each_item(node, field(rack, "nodes"))
                if (field_is(node, "name", name) || field_is(node, "address", name)) {
                        if (found)
                                return report(-EINVAL,
                                              "several nodes are called '%s'; give an ID or an address",
                                              name);
                        found = node;
                }
        if (r >= 0 && !found)
                return report(-ENOENT, "there is no node '%s'; 'spacectl rack status' lists them", name);
        return r < 0 ? r : id_from_field(found, "id", ret);
}

static int act(Api *api, const Id *node, const char *action, const json_t *body, json_t **ret) {
        return api_change_once(api, "POST", FORMAT(RACK_PATH "/nodes/%s:%s", node->text, action), body, ret);
}

static json_t *peek_node(Api *api, const Id *id) {
        auto_json json_t *rack = api_peek(api, RACK_PATH);

        for_each_item(node, field(rack, "nodes"))
                if (field_is(node, "id", id->text))
                        return json_incref(node);
        return NULL;
}

static int await_drain(Api *api, const Id *id, json_t **ret) {
        for (usec_t deadline = after(READY_TIMEOUT); monotonic() < deadline; sleep(1)) {
                auto_json json_t *node = peek_node(api, id);

                if (field_is(node, "state", "draining")) {
                        deadline = after(READY_TIMEOUT);
                        report_progress(FORMAT("%d sandboxes and %d volumes are left",
                                               (int) field_int(node, "sandboxes"),
                                               (int) field_int(node, "volumes")),
                                        -1);
                } else if (field(node, "drain_problem"))
                        return report(-EREMOTEIO, "the drain has stopped, and the node stays cordoned: %s",
                                      field_text_or(node, "drain_problem", ""));
                else if (STR_IN_SET(field_text(node, "state"), "ready", "fenced"))
                        return report(-ECANCELED, "the drain was called off");
                else if (field_is(node, "state", "cordoned")) {
                        *ret = TAKE_PTR(node);
                        return 0;
                }
        }
        return report(-ETIMEDOUT, "the node is lost, or the rack does not answer");
}

int command_node_act(Api *api, const Options *options) {
        const char *action = options->command->name + strlen("node ");
        auto_json json_t *node = NULL,
                         *body = streq(action, "fence")
                                         ? json_pack("{sb}", "erase", options->value[OPTION_ERASE] != NULL)
                                         : NULL;
        Id id;

        int r = node_resolve(api, options->arguments[0], &id);
        if (r >= 0 && streq(action, "remove")) {
                r = api_change_once(api, "DELETE", FORMAT(RACK_PATH "/nodes/%s", id.text), NULL, NULL);
                if (r >= 0)
                        notice("the machine has the rack's keys until its factory reset");
                return r;
        }
        if (r >= 0)
                r = act(api, &id, action, body, &node);
        if (r >= 0 && streq(action, "drain") && !options->value[OPTION_NO_WAIT]) {
                json_decref(TAKE_PTR(node));
                r = await_drain(api, &id, &node);
        }
        if (r >= 0 && body && field_int(node, "sandboxes") + field_int(node, "volumes") > 0)
                notice("%d sandboxes and %d volumes are nowhere else, and wait for the node; --erase gives them up",
                       (int) field_int(node, "sandboxes"), (int) field_int(node, "volumes"));
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(node);
        return r;
}

static int await_back(Api *api, const Id *id, Name *ret_version) {
        for (usec_t deadline = after(READY_TIMEOUT); monotonic() < deadline; sleep(1)) {
                auto_json json_t *node = peek_node(api, id);

                text_set(ret_version->text, "%s", field_text_or(node, "version", ""));
                if (field_is(node, "state", "cordoned"))
                        return 0;
        }
        return report(-ETIMEDOUT, "the node has not come back to the rack");
}

static int upgrade_node(Api *api, const Options *options, const json_t *node, bool drains,
                        Name *ret_version) {
        auto_json json_t *drained = NULL;
        Id id;

        notice("upgrading %s", field_text_or(node, "address", "-"));
        int r = id_from_field(node, "id", &id);
        if (r >= 0)
                r = act(api, &id, drains ? "drain" : "cordon", NULL, NULL);
        if (r >= 0 && drains)
                r = await_drain(api, &id, &drained);
        if (r < 0)
                return r;

        text_set(api->management.node, "%.36s", id.text);
        r = command_node_upgrade(api, options);
        if (r >= 0)
                r = await_back(api, &id, ret_version);
        return r < 0 || field_bool(node, "cordoned") ? r : act(api, &id, "uncordon", NULL, NULL);
}

/* The oldest release first, so that a second run goes on where the first has stopped; among equals, the
 * database's node last. */
static size_t find_next(const json_t *rack) {
        const json_t *nodes = field(rack, "nodes");
        size_t next = 0;

        for (size_t i = 1; i < json_array_size(nodes); i++) {
                const json_t *best = json_array_get(nodes, next);
                int order = strverscmp(field_text_or(json_array_get(nodes, i), "version", ""),
                                       field_text_or(best, "version", ""));

                if (order < 0 ||
                    (order == 0 && field_is(best, "id", field_text(field(rack, "database"), "primary_node"))))
                        next = i;
        }
        return next;
}

int command_rack_upgrade(Api *api, const Options *options) {
        auto_json json_t *rack = NULL;
        Name target = {};

        if (!strstr(options->arguments[0], "://"))
                return report(-EINVAL, "give a URL from which every node can download the release");

        int r = api_get(api, RACK_PATH, &rack);
        json_t *nodes = field(rack, "nodes");
        bool drains = !options->value[OPTION_NO_DRAIN] && field(rack, "store") && json_array_size(nodes) > 1;
        for_each_item(node, nodes)
                if (!STR_IN_SET(field_text(node, "state"), "ready", "cordoned"))
                        return report(-EBUSY, "%s is %s; nothing was changed",
                                      field_text_or(node, "address", "-"), field_text_or(node, "state", "-"));

        while (r >= 0 && json_array_size(nodes) > 0) {
                size_t next = find_next(rack);
                const json_t *node = json_array_get(nodes, next);

                r = field_is(node, "version", target.text)
                            ? 0
                            : upgrade_node(api, options, node, drains, &target);
                if (r < 0)
                        notice("stopped at %s, which stays cordoned; the nodes after it are as they were",
                               field_text_or(node, "address", "-"));
                json_array_remove(nodes, next);
        }
        return r;
}
