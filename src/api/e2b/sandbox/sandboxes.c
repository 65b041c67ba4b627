/* sandboxes.c: the routes that create and change sandboxes. Each answers once its operation has ended. */
#include "api/e2b/network/handlers.h"
#include "api/e2b/network/network.h"
#include "api/e2b/network/sealing.h"
#include "api/e2b/sandbox/handlers.h"
#include "lib/model/idle_policy.h"
#include "lib/service/access/action.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/sandbox/lifetime.h"

static int64_t timeout_of(const Call *call) {
        return field_int_or(call->body, "timeout", E2B_DEFAULT_TIMEOUT_SECONDS);
}

int e2b_load_sandbox(Call *call, Sandbox *sandbox) {
        int r = sandbox_load(&call->caller, &call->sandbox, sandbox);

        if (r >= 0 && IS_ONE_OF(sandbox->queue.destination, STATE_DELETED, STATE_FAILED))
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such sandbox");
        return r;
}

static int load_running(Call *call, FaultKind otherwise, Sandbox *sandbox) {
        int r = e2b_load_sandbox(call, sandbox);

        return r < 0 || sandbox_will_run(sandbox)
                       ? r
                       : fail(&call->caller.fault, otherwise, "the sandbox is paused");
}

static int reply_with(Call *call, unsigned status, const Sandbox *sandbox, json_t *token) {
        auto_json json_t *body = NULL;

        int r = e2b_render_connection(call, sandbox, token, &body);
        if (r < 0)
                return r;

        request_add_timing(call->http);
        http_respond(call->http, status, body);
        return 0;
}

static int reply_with_connection(Call *call, unsigned status) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        return r < 0 ? r : reply_with(call, status, &sandbox, NULL);
}

/* A create that has issued the token was no replay, so the request says all that the reply needs. */
static int create_and_reply(Call *call, const SandboxSpec *spec) {
        auto_operation Operation operation = {};
        auto_json json_t *token = NULL;

        int r = sandbox_create(&call->caller, spec, NULL, &operation);
        if (r >= 0)
                r = sandbox_token_of_create(&call->caller, &operation, &token);
        if (r >= 0)
                r = sandbox_await_create(&call->caller, &operation, &call->sandbox);
        if (r < 0 || !token)
                return r < 0 ? r : reply_with_connection(call, 201);

        return reply_with(call, 201,
                          &(Sandbox) { .id = call->sandbox,
                                       .kind = spec->kind,
                                       .template = spec->template,
                                       .e2b_network = spec->e2b_network },
                          token);
}

static json_t *wanted_resources(const json_t *body) {
        return json_pack("{sO* sO*}", "vcpu", field(body, "cpuCount"), "memory_mib", field(body, "memoryMB"));
}

/* E2B has no idle policy, only a timeout, and a switch for waking. */
static void take_spec(const Call *call, SandboxSpec *spec) {
        const json_t *body = call->body;
        bool resumes = field_bool(field(body, "autoResume"), "enabled");
        Verb at_timeout = !field_bool(body, "autoPause")                  ? VERB_DELETE
                          : json_is_false(field(body, "autoPauseMemory")) ? VERB_STOP
                                                                          : VERB_SUSPEND;

        spec->kind = SANDBOX_E2B;
        spec->template = field_text(body, "templateID");
        spec->env = field(body, "envVars");
        spec->metadata = field(body, "metadata");
        spec->volumes = field(body, "volumeMounts");
        spec->resources = spec_own(spec, wanted_resources(body));
        spec->auto_lifecycle = spec_own(spec, idle_policy_without_stages(resumes));
        spec->lifetime = spec_own(spec, json_pack("{sI ss sO*}", "seconds", (json_int_t) timeout_of(call),
                                                  "action", verb_name(at_timeout), "paused_seconds",
                                                  field(body, "pausedRetentionSeconds")));
}

/* Adds e2b_network and network_policy. Consumes the options. */
static int add_network(Call *call, json_t *options, json_t *changes) {
        auto_json json_t *owned = options, *secrets = NULL;
        json_t *policy = NULL;

        int r = owned && changes ? e2b_load_secrets(call, owned, &secrets) : -ENOMEM;
        if (r >= 0)
                r = e2b_network_to_policy(owned, secrets, &policy, &call->caller.fault);
        if (r < 0)
                return r;
        if (json_object_update_new(changes,
                                   json_pack("{sO so?}", "e2b_network", owned, "network_policy", policy)) < 0)
                return -ENOMEM;
        return e2b_seal_rules(call, changes);
}

int e2b_create_sandbox(Call *call) {
        static const char *const left_out[] = { "mcp", "iam" };
        Caller *caller = &call->caller;
        auto_json json_t *network = json_object();
        auto_spec SandboxSpec spec = {};

        for (size_t i = 0; i < ELEMENTSOF(left_out); i++)
                if (field(call->body, left_out[i]))
                        return fail(&caller->fault, FAULT_UNSUPPORTED, "this node does not support %s",
                                    left_out[i]);

        json_t *options =
                json_pack("{sO*}", "allow_internet_access", field(call->body, "allow_internet_access"));
        json_object_update(options, field(call->body, "network"));

        int r = add_network(call, options, network);

        take_spec(call, &spec);
        spec.e2b_network = field(network, "e2b_network");
        spec.network_policy = field(network, "network_policy");
        if (r >= 0 && http_header(call->http, "idempotency-key"))
                r = request_take_key(caller, call->http, json_pack("[ss]", "e2b", "create"),
                                     e2b_salted_body(call));
        return r < 0 ? r : create_and_reply(call, &spec);
}

/* Saved memory fixes the size, so only a boot can change it. */
static int prepare_boot(Call *call, const Sandbox *sandbox) {
        auto_json json_t *changes = json_pack("{so}", "resources", wanted_resources(call->body));
        Shape shape = sandbox->shape;
        bool runs = sandbox_will_run(sandbox), is_stopped = sandbox->queue.destination == STATE_STOPPED;
        bool boots = is_stopped || json_is_false(field(call->body, "memory"));
        bool resizes = field_int_or(call->body, "cpuCount", shape.vcpu) != shape.vcpu ||
                       field_int_or(call->body, "memoryMB", shape.memory_mib) != shape.memory_mib;

        /* A key that may only run commands can connect, but can neither resize nor drop saved memory. */
        if ((resizes || (boots && !is_stopped && !runs)) &&
            authorize(&call->caller.principal, ACTION_CHANGE_SANDBOXES, &call->caller.fault) < 0)
                return FAULTED;
        if (resizes && (!boots || runs))
                return fail(
                        &call->caller.fault, FAULT_INVALID,
                        "cpuCount and memoryMB can change only when a paused sandbox is resumed with memory: false");
        if (!boots || runs)
                return 0;

        int r = resizes ? sandbox_perform(&call->caller, &call->sandbox, VERB_UPDATE, changes) : 0;
        return r < 0 ? r : sandbox_perform(&call->caller, &call->sandbox, VERB_STOP, NULL);
}

int e2b_connect_sandbox(Call *call) {
        Caller *caller = &call->caller;
        auto_sandbox Sandbox sandbox = {};

        int r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0)
                r = prepare_boot(call, &sandbox);
        if (r < 0)
                return r;

        if (sandbox_will_run(&sandbox)) {
                r = sandbox_await_running(caller, &call->sandbox, USE_ACCESS, &sandbox);
                if (r >= 0)
                        r = lifetime_set_end(caller, &call->sandbox, timeout_of(call), true);
                return r < 0 ? r : reply_with_connection(call, 200);
        }

        /* A timeout may end in a deletion, so only a key that may delete can shorten one. */
        int64_t least = is_authorized(&caller->principal, ACTION_CHANGE_SANDBOXES)
                                ? 0
                                : field_int(sandbox.lifetime, "seconds");
        r = lifetime_set_next_run(caller, &call->sandbox, MAX(timeout_of(call), least));
        if (r >= 0)
                r = sandbox_perform(caller, &call->sandbox, VERB_WAKE, NULL);
        return r < 0 ? r : reply_with_connection(call, 201);
}

int e2b_kill_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0)
                r = sandbox_perform(&call->caller, &call->sandbox, VERB_DELETE, NULL);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_pause_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *stats = NULL;

        int r = load_running(call, FAULT_CONFLICT, &sandbox);
        /* Saved memory would bring back an agent that hangs. */
        if (r >= 0 && field_bool(call->body, "requireHealthyGuest") && sandbox.state == STATE_RUNNING)
                r = guest_call(&call->caller, &call->sandbox, USE_LOOK, "stats", NULL, &sandbox, &stats);
        if (r >= 0)
                r = sandbox_perform(&call->caller, &call->sandbox,
                                    json_is_false(field(call->body, "memory")) ? VERB_STOP : VERB_SUSPEND,
                                    NULL);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_set_timeout(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = load_running(call, FAULT_NOT_FOUND, &sandbox);
        if (r >= 0)
                r = lifetime_set_end(&call->caller, &call->sandbox, timeout_of(call), false);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_refresh_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = load_running(call, FAULT_NOT_FOUND, &sandbox);
        if (r >= 0)
                r = lifetime_set_end(&call->caller, &call->sandbox,
                                     field_int_or(call->body, "duration", E2B_DEFAULT_TIMEOUT_SECONDS), true);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_set_retention(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0)
                r = lifetime_set_retention(&call->caller, &call->sandbox,
                                           field_int_or(call->body, "pausedRetentionSeconds", -1));
        return r < 0 ? r : e2b_reply_empty(call);
}

/* It replaces the options for traffic that leaves, and keeps those for traffic that comes in. */
int e2b_set_network(Call *call) {
        static const char *const incoming[] = { "allowPublicTraffic", "maskRequestHost", "httpsPorts",
                                                "exposeLocalhostPorts" };
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *changes = json_object();

        int r = e2b_load_sandbox(call, &sandbox);
        if (r < 0)
                return r;

        for (size_t i = 0; i < ELEMENTSOF(incoming); i++)
                json_object_set(call->body, incoming[i], field(sandbox.e2b_network, incoming[i]));
        r = add_network(call, json_incref(call->body), changes);
        if (r >= 0)
                r = sandbox_perform(&call->caller, &call->sandbox, VERB_UPDATE, changes);
        return r < 0 ? r : e2b_reply_empty(call);
}
