/* within_bounds.c: compares creates and changes of sandboxes with the bounds that hold for them. */
#include "lib/service/sandbox/within_bounds.h"

#include "lib/model/idle_policy.h"
#include "lib/netpolicy/rules.h"

static int check_secrets(Caller *caller, const Bounds *bounds, const json_t *policy) {
        auto_json json_t *rows = NULL;

        int r = db_rows(caller->service->db, &rows,
                        SQL("SELECT DISTINCT credential FROM policy_bindings($1)", policy));
        for_each_item(row, rows) {
                const char *id = field_text(row, "credential");

                if (r >= 0)
                        r = bounds_check_item(bounds, BOUND_SECRETS, id, id, &caller->fault);
        }
        return MIN(r, 0);
}

/* A sandbox's own proxy is one more destination, which the policy's rules do not name. */
static int check_proxy(const Bounds *bounds, const json_t *proxy, const json_t *profiles, Fault *fault) {
        const char *host = field_text(proxy, "host");
        Ip ip;

        if (!proxy)
                return 0;

        auto_json json_t *policy =
                json_pack("{s{ss s[{ss sO}]}}", "egress", "default_action", "deny", "allow",
                          ip_parse(host, &ip) ? "ip" : "domain", host, "port", field(proxy, "port"));
        return policy ? bounds_check_network(bounds, policy, profiles, fault) : -ENOMEM;
}

static int check_network_policy(Caller *caller, const Bounds *bounds, const json_t *policy) {
        auto_json json_t *profiles = NULL;

        if (!policy || !bounds_are_set(bounds))
                return 0;

        int r = bounds_load_profiles(caller, bounds, policy, &profiles);
        if (r >= 0)
                r = bounds_check_network(bounds, policy, profiles, &caller->fault);
        if (r >= 0)
                r = check_proxy(bounds, field(policy, "socks_proxy"), profiles, &caller->fault);
        return r < 0 ? r : check_secrets(caller, bounds, policy);
}

static int check_idle_policy(const Bounds *bounds, const json_t *policy, Fault *fault) {
        usec_t longest = 0, time;

        for_each_item(stage, field(policy, "stages"))
                if (duration_parse(field_text(stage, "at"), &time) >= 0)
                        longest = MAX(longest, time);
        return bounds_check_limit(bounds, BOUND_LIFETIME, longest / SEC, fault);
}

static int check_shape(const Bounds *bounds, Shape shape, Fault *fault) {
        int r = bounds_check_limit(bounds, BOUND_VCPU, shape.vcpu, fault);
        if (r >= 0)
                r = bounds_check_limit(bounds, BOUND_MEMORY, shape.memory_mib, fault);
        return r < 0 ? r : bounds_check_limit(bounds, BOUND_DISK, shape.disk_mib, fault);
}

void creator_done(Creator *creator) {
        json_decref(creator->row);
        bounds_done(&creator->bounds);
        *creator = (Creator) {};
}

static int take_lineage(Creator *creator) {
        creator->owner_keys = field_text(creator->row, "owners");
        return bounds_combine(field(creator->row, "documents"), &creator->bounds);
}

static int refuse_ended_key(Caller *caller) {
        return fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key was revoked or has expired");
}

int creator_recall(Caller *caller, Creator *creator) {
        if (!caller->principal.is_bounded)
                return bounds_combine(NULL, &creator->bounds);

        int r = db_cached_row(
                caller->service->db, &creator->row,
                SQL("SELECT organization_id, lineage::text AS owners, bounds_of(lineage) AS documents, "
                    " key_cache_msec(id) AS cache_msec FROM api_keys WHERE id = $1",
                    bounded_key_of(caller)));
        return r < 0 ? r : r == 0 ? refuse_ended_key(caller) : take_lineage(creator);
}

int creator_lock(Caller *caller, Creator *creator) {
        if (!caller->principal.is_bounded)
                return bounds_combine(NULL, &creator->bounds);

        int r = db_row(caller->service->db, &creator->row,
                       SQL("SELECT * FROM lock_bounds($1)", bounded_key_of(caller)));
        if (r <= 0)
                return r < 0 ? r : refuse_ended_key(caller);
        if (field(creator->row, "full_at"))
                return refuse_past_bound(&caller->fault, "max_sandboxes",
                                         FORMAT("it allows %" JSON_INTEGER_FORMAT
                                                " at once, in any state and with "
                                                "those of minted keys; delete one",
                                                json_integer_value(field(creator->row, "full_at"))));
        return take_lineage(creator);
}

int creator_check_request(Caller *caller, const Creator *creator, const SandboxSpec *asked) {
        const Bounds *bounds = &creator->bounds;
        int64_t seconds =
                MAX(field_int(asked->lifetime, "seconds"), field_int(asked->lifetime, "paused_seconds"));

        if (field_bool(asked->e2b_network, "allowPublicTraffic") && !bounds->allows_public_ports)
                return bounds_refuse_public_port(&caller->fault);

        int r = bounds_check_limit(bounds, BOUND_LIFETIME, seconds, &caller->fault);
        if (r >= 0)
                r = check_idle_policy(bounds, asked->auto_lifecycle, &caller->fault);
        return r < 0 ? r : check_network_policy(caller, bounds, asked->network_policy);
}

int creator_check_template(Caller *caller, const Creator *creator, const char *reference) {
        auto_json json_t *row = NULL;

        if (!reference || !creator->owner_keys)
                return 0;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT template_name($1, $2) AS name", organization_of(caller), reference));
        return r < 0 ? r
                     : bounds_check_item(&creator->bounds, BOUND_TEMPLATES, field_text(row, "name"),
                                         reference, &caller->fault);
}

int creator_choose_shape(Caller *caller, const Creator *creator, SandboxSpec *spec, Shape *ret) {
        int64_t most = creator->bounds.most[BOUND_DISK];

        if (most < DEFAULT_DISK_MIB) {
                json_t *lowered = spec_own(spec, json_pack("{sI}", "disk_mib", (json_int_t) most));
                if (!lowered || (spec->resources && json_object_update(lowered, spec->resources) < 0))
                        return -ENOMEM;
                spec->resources = lowered;
        }

        *ret = shape_wanted(spec->resources, spec->manifest);
        return check_shape(&creator->bounds, *ret, &caller->fault);
}

/* A reset to the default arrives as that default, which the caller did not choose. */
static const json_t *chosen(const json_t *changes, const char *name, const json_t *standard) {
        return json_equal(field(changes, name), standard) ? NULL : field(changes, name);
}

int sandbox_check_update(Caller *caller, const Sandbox *sandbox, const json_t *changes) {
        const json_t *defaults = field(sandbox->manifest, "defaults");
        auto_json json_t *usual_idle_policy = idle_policy_default();
        auto_bounds Bounds bounds = {};

        int r = bounds_of_sandbox(caller, &sandbox->id, &bounds);
        if (r >= 0)
                r = check_shape(&bounds, shape_of(field(changes, "resources")), &caller->fault);
        if (r >= 0)
                r = check_idle_policy(&bounds,
                                      chosen(changes, "auto_lifecycle",
                                             field(defaults, "auto_lifecycle") ?: usual_idle_policy),
                                      &caller->fault);
        return r < 0 ? r
                     : check_network_policy(
                               caller, &bounds,
                               chosen(changes, "network_policy", field(defaults, "network_policy")));
}

int sandbox_check_limit(Caller *caller, const Uuid *sandbox, BoundLimit limit, int64_t wanted) {
        auto_bounds Bounds bounds = {};

        int r = bounds_of_sandbox(caller, sandbox, &bounds);
        return r < 0 ? r : bounds_check_limit(&bounds, limit, wanted, &caller->fault);
}

int sandbox_check_public_port(Caller *caller, const Uuid *sandbox) {
        auto_bounds Bounds bounds = {};

        int r = bounds_of_sandbox(caller, sandbox, &bounds);
        return r < 0 || bounds.allows_public_ports ? r : bounds_refuse_public_port(&caller->fault);
}
