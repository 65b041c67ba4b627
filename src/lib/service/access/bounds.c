/* bounds.c: combines the bounds of a lineage of keys, and compares requests with them. */
#include "lib/service/access/bounds.h"

#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/netpolicy/ceiling.h"

static const struct {
        const char *name, *unit;
        int64_t standard;
} limits[BOUND_LIMITS] = {
        [BOUND_SANDBOXES] = { "max_sandboxes", "sandboxes", 10 },
        [BOUND_VCPU] = { "max_vcpu", "vCPUs", 4 },
        [BOUND_MEMORY] = { "max_memory_mib", "MiB of memory", 4096 },
        [BOUND_DISK] = { "max_disk_mib", "MiB of disk", 16384 },
        [BOUND_LIFETIME] = { "max_lifetime_seconds", "seconds of life", DAY / SEC },
};

static const struct {
        const char *name, *noun;
} lists[BOUND_LISTS] = {
        [BOUND_TEMPLATES] = { "templates", "template" },
        [BOUND_SECRETS] = { "secrets", "secret" },
        [BOUND_VOLUMES] = { "volumes", "volume" },
};

const char *bound_list_name(BoundList list) {
        return lists[list].name;
}

void bounds_done(Bounds *bounds) {
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                json_decref(bounds->lists[list]);
        json_decref(bounds->ceilings);
        *bounds = (Bounds) {};
}

static bool list_has(const json_t *list, const char *item) {
        return array_has_text(list, ANY_ITEM) || (item && array_has_text(list, item));
}

static json_t *intersect(const json_t *a, const json_t *b) {
        json_t *common = json_array();

        for_each_text(item, array_has_text(a, ANY_ITEM) ? b : a)
                if (list_has(b, item))
                        json_array_append_new(common, json_string(item));
        return common;
}

/* A field that the document lacks allows nothing. */
static int narrow(Bounds *bounds, const json_t *document) {
        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                bounds->most[limit] = MIN(bounds->most[limit], field_int(document, limits[limit].name));

        for (BoundList list = 0; list < BOUND_LISTS; list++) {
                auto_json json_t *wider = bounds->lists[list];

                bounds->lists[list] = intersect(wider, field(document, lists[list].name));
        }

        bounds->allows_public_ports &= field_bool(document, "public_ports");
        return json_array_append(bounds->ceilings, field(document, "network") ?: json_null()) < 0 ? -ENOMEM
                                                                                                  : 0;
}

int bounds_combine(const json_t *documents, Bounds *bounds) {
        bounds_done(bounds);
        *bounds = (Bounds) { .ceilings = json_array(), .allows_public_ports = true };
        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                bounds->most[limit] = INT64_MAX;
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                bounds->lists[list] = json_pack("[s]", ANY_ITEM);

        for_each_item(document, documents) {
                int r = narrow(bounds, document);
                if (r < 0)
                        return r;
        }
        return 0;
}

json_t *bounds_to_json(const Bounds *bounds) {
        json_t *network = json_array_get(bounds->ceilings, json_array_size(bounds->ceilings) - 1);
        json_t *document =
                json_pack("{sO sb}", "network", network, "public_ports", bounds->allows_public_ports);

        for (BoundList list = 0; list < BOUND_LISTS; list++)
                document = json_merge(document, json_pack("{sO}", lists[list].name, bounds->lists[list]));
        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                document = json_merge(
                        document, json_pack("{sI}", limits[limit].name, (json_int_t) bounds->most[limit]));
        return document;
}

static json_t *safe_set(const json_t *stock_templates) {
        json_t *document = json_pack("{s{s{ss s[] s[]}} sO s[] s[] sb}", "network", "egress",
                                     "default_action", "deny", "allow", "deny", "templates", stock_templates,
                                     "secrets", "volumes", "public_ports", false);

        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                document = json_merge(
                        document, json_pack("{sI}", limits[limit].name, (json_int_t) limits[limit].standard));
        return document;
}

int bounds_complete(json_t *document, const Bounds *parent, const json_t *stock_templates) {
        auto_json json_t *rest = bounds_are_set(parent) ? bounds_to_json(parent) : safe_set(stock_templates);

        return json_object_update_missing(document, rest) < 0 ? -ENOMEM : 0;
}

int refuse_past_bound(Fault *fault, const char *bound, const char *why) {
        fault_set(fault, FAULT_FORBIDDEN, "this is past the key's bound %s: %s", bound, why);
        fault_add_detail(fault, "reason", "past_bound");
        fault_add_detail(fault, "bound", bound);
        return FAULTED;
}

int bounds_refuse_public_port(Fault *fault) {
        return refuse_past_bound(fault, "public_ports", "it allows only private ports");
}

int bounds_check_limit(const Bounds *bounds, BoundLimit limit, int64_t wanted, Fault *fault) {
        if (wanted <= bounds->most[limit])
                return 0;

        return refuse_past_bound(fault, limits[limit].name,
                                 FORMAT("it allows %" PRId64 " %s, and not %" PRId64, bounds->most[limit],
                                        limits[limit].unit, wanted));
}

int bounds_check_item(const Bounds *bounds, BoundList list, const char *item, const char *shown,
                      Fault *fault) {
        if (list_has(bounds->lists[list], item))
                return 0;

        return refuse_past_bound(fault, lists[list].name,
                                 FORMAT("it does not have the %s \"%.255s\"", lists[list].noun, shown));
}

int bounds_check_network(const Bounds *bounds, const json_t *policy, const json_t *profiles, Fault *fault) {
        for_each_item(ceiling, bounds->ceilings) {
                char rule[RULE_TEXT_SIZE];

                int r = policy_is_within(policy, ceiling, profiles, rule);
                if (r <= 0)
                        return r < 0 ? r
                                     : refuse_past_bound(fault, "network",
                                                         FORMAT("it does not cover the rule \"%s\"", rule));
        }
        return 0;
}

int bounds_check_document(const Bounds *bounds, const json_t *document, const json_t *profiles,
                          Fault *fault) {
        int r = field(document, "network")
                        ? bounds_check_network(bounds, field(document, "network"), profiles, fault)
                        : 0;

        for (BoundLimit limit = 0; r >= 0 && limit < BOUND_LIMITS; limit++)
                r = bounds_check_limit(bounds, limit, field_int(document, limits[limit].name), fault);
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                for_each_text(item, field(document, lists[list].name))
                        r = r < 0 ? r : bounds_check_item(bounds, list, item, item, fault);
        if (r >= 0 && field_bool(document, "public_ports") && !bounds->allows_public_ports)
                return bounds_refuse_public_port(fault);
        return r;
}
