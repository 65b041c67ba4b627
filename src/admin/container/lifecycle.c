/* lifecycle.c: what a pod does for its rack as it starts, and before it ends.
 *
 * A pod cannot know whether it will come back, or where. So it leaves as a node that is taken out would: it
 * moves its sandboxes to other pods while it can, and suspends the rest into the store. All that happens
 * before systemd is told to stop, because from then on systemd starts no transfer to the store.
 *
 * Root asks the database directly, with the functions of src/schema/rack/pods.sql, since an operator may have
 * revoked the Secret's key. */
#include <sys/stat.h>

#include "admin/container/container.h"
#include "admin/rack/rack.h"
#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/model/api_key.h"

/* The mark has a directory of its own, because a backup of the pool takes its directories along. */
#define POOL_MARK_DIRECTORY POOL "/identity"
#define POOL_MARK POOL_MARK_DIRECTORY "/mark.json"

#define ARGUMENT(name) "(:'arguments'::jsonb->>'" name "')"
#define OWN_NODE ARGUMENT("node") "::uuid"

#define SECONDS_BETWEEN_TRIES 2
#define BOOT_TIMEOUT (2 * MINUTE)
#define DATABASE_TIMEOUT (2 * MINUTE) /* Long enough for the database's pod to be replaced. */

/* In this time the Service stops sending new connections, and pods that were deleted together all say that
 * they are leaving. */
#define SECONDS_TO_SETTLE 5

static int load_pod(json_t **ret, Fault *fault) {
        *ret = json_load_file(POD_FILE, 0, NULL);
        return *ret ? 0 : fail(fault, FAULT_UNAVAILABLE, "the pod is still preparing its volumes");
}

/* A hash of null takes away a key that the Secret no longer has. */
static int describe_key(const char *name, json_t *scopes, json_t **ret, Fault *fault) {
        auto_json json_t *owned = scopes;
        auto_buffer Buffer text = {};

        int r = pod_read_secret(name, &text);
        if (r < 0) {
                *ret = json_object();
                return r == -ENOENT ? 0 : r;
        }

        const char *key = buffer_data(&text);
        if (complain_api_key(key))
                return fail(fault, FAULT_INVALID, "the Secret's %s %s", name, complain_api_key(key));

        Digest hash = sha256_hex(key, text.size);
        *ret = json_pack("{ss ss% sO*}", "hash", hash.text, "prefix", key, (size_t) KEY_SHOWN_LENGTH,
                         "scopes", owned);
        return 0;
}

/* Returns the pool's ID and its rack's. The worker removes from the pool whatever the database does not have,
 * so a pool must never meet another rack's database, such as an empty one that stands in for a lost one. */
static int identify_pool(json_t **ret, Fault *fault) {
        auto_json json_t *rack = NULL;
        Uuid id = uuid_new();

        int r = run_sql(SERVER_RACK, "SELECT to_jsonb(rack_id) FROM rack", json_object(), &rack, fault);
        if (r < 0)
                return r;

        *ret = json_load_file(POOL_MARK, 0, NULL);
        if (*ret && !json_equal(field(*ret, "rack"), rack))
                return fail(
                        fault, FAULT_PRECONDITION,
                        "the pool belongs to another database than this one; bring that back, or give the "
                        "pod an empty pool");
        if (*ret)
                return 0;

        *ret = json_pack("{ss sO}", "pool", id.text, "rack", rack);
        (void) mkdir(POOL_MARK_DIRECTORY, 0700);
        return fault_explain(fault, *ret ? file_replace_json(POOL_MARK, *ret) : -ENOMEM, "mark the pool");
}

/* The daemons wait for this unit, so only PostgreSQL has started without the rack. */
static int found_rack(const json_t *pod, Fault *fault) {
        int r = node_is_member() ? 0 : rack_found(field_text(pod, "address"), fault);
        if (r >= 0)
                r = member_change(json_pick(pod, "shared_name"), fault);
        if (r >= 0)
                r = RUN(fault, "systemctl", "restart", "space-postgresql.service");
        return r < 0 ? r : RUN(fault, "systemctl", "start", "space-link.service", "space-store.socket");
}

static int arrive(const json_t *pod, Fault *fault) {
        auto_json json_t *admin = NULL, *metrics = NULL, *mark = NULL, *has_new_pool = NULL;
        Uuid node;

        int r = describe_key("admin-key", NULL, &admin, fault);
        if (r >= 0)
                r = describe_key("metrics-key", json_pack("[s]", "metrics:read"), &metrics, fault);
        if (r >= 0)
                r = identify_pool(&mark, fault);
        if (r >= 0)
                r = node_read_id(&node, fault);
        if (r >= 0)
                r = run_sql(SERVER_RACK,
                            "BEGIN;"
                            "UPDATE rack SET cluster = :'arguments'::jsonb->'cluster';"
                            "SELECT FROM jsonb_each(:'arguments'::jsonb->'keys'), take_given_key(key, value);"
                            "SELECT to_jsonb(pod_arrive(" OWN_NODE ", " ARGUMENT("pool") "::uuid));"
                                                                                         "COMMIT;",
                            json_pack("{ss ss sO* s{sO sO}}", "node", node.text, "pool",
                                      field_text(mark, "pool"), "cluster", field(pod, "cluster"), "keys",
                                      "chart-admin", admin, "chart-metrics", metrics),
                            &has_new_pool, fault);
        if (json_is_true(has_new_pool))
                log_warning(
                        "This pod has another pool than before, so its sandboxes come back from the store");
        return r;
}

/* It tries for ever, since the database's pod may be far behind. The probe shows what it is waiting for. */
int pod_start(Fault *fault) {
        auto_json json_t *pod = NULL;
        bool founds = !node_is_member();

        int r = load_pod(&pod, fault);
        if (r < 0)
                return r;

        for (;; sleep(SECONDS_BETWEEN_TRIES)) {
                *fault = (Fault) {};
                r = ATTEMPT("systemctl", "start", "space-migrate.service")
                            ? 0
                            : fail(fault, FAULT_UNAVAILABLE, "the database cannot be reached or migrated");
                if (r >= 0 && founds)
                        r = found_rack(pod, fault);
                founds &= r < 0;
                if (r >= 0)
                        r = arrive(pod, fault);
                if (r >= 0)
                        break;

                fault_ensure(fault, r);
                node_notice(fault->message);
        }

        node_notice(NULL);
        if (kubernetes_publish_ca(pod, fault) < 0)
                log_warning("Cannot put the CA in its ConfigMap: %s", fault->message);
        return 0;
}

static int ask(const char *script, json_t **ret, Fault *fault) {
        if (ret)
                json_decref(TAKE_PTR(*ret));
        return run_sql(SERVER_RACK, script, member_load(), ret, fault);
}

int pod_check_started(Fault *fault) {
        auto_json json_t *node = NULL;
        char notice[400];

        if (file_read(AT_FDCWD, NOTICE_FILE, notice, sizeof(notice)) >= 0)
                return fail(fault, FAULT_UNAVAILABLE, "%s", notice);
        if (!ATTEMPT("systemctl", "--quiet", "is-active", "space-pod.service"))
                return fail(fault, FAULT_UNAVAILABLE, "the node is waiting for its database");

        int r = ask("SELECT pod_describe(" OWN_NODE ")", &node, fault);
        if (r < 0 || field_bool(node, "is_ready"))
                return r;
        return fail(fault, FAULT_UNAVAILABLE, "%s",
                    field_text_or(node, "driver_reason", "the node is booting its first guest"));
}

typedef struct Leaving {
        json_t *pod;
        json_t *node; /* The last result of pod_describe(). */
        /* Half of the grace period is for moves, and the rest for saving what could not move. */
        usec_t moves_until;
        Fault *fault;
} Leaving;

static void leaving_done(Leaving *leaving) {
        json_decref(leaving->pod);
        json_decref(leaving->node);
}

/* Runs a statement, which may be empty, and looks at the node anew. */
static int change(Leaving *leaving, const char *statement) {
        for (usec_t deadline = after(DATABASE_TIMEOUT);; sleep(SECONDS_BETWEEN_TRIES)) {
                int r = ask(FORMAT("%s; SELECT pod_describe(" OWN_NODE ")", statement), &leaving->node,
                            leaving->fault);
                if (r >= 0 || monotonic() > deadline)
                        return r;
        }
}

static int look_again(Leaving *leaving) {
        sleep(1);
        return change(leaving, "");
}

static int64_t others(const Leaving *leaving, const char *which) {
        return field_int(field(leaving->node, "others"), which);
}

static bool has_work_to_move(const Leaving *leaving) {
        return field_int(leaving->node, "holdings") > 0 && field_bool(leaving->node, "has_store") &&
               monotonic() < leaving->moves_until;
}

static int drain(Leaving *leaving) {
        if (!has_work_to_move(leaving) || others(leaving, "ready") == 0)
                return 0;

        int r = change(leaving,
                       "UPDATE nodes SET draining_since = now(), drain_problem = NULL WHERE id = " OWN_NODE);
        while (r >= 0 && field_bool(leaving->node, "is_draining") && monotonic() < leaving->moves_until)
                r = look_again(leaving);
        return r < 0 ? r : change(leaving, "UPDATE nodes SET draining_since = NULL WHERE id = " OWN_NODE);
}

static int suspend_the_rest(Leaving *leaving) {
        if (field_int(leaving->node, "holdings") == 0 || !field_bool(leaving->node, "is_ready"))
                return 0;

        int r = RUN(leaving->fault, "varlinkctl", "--timeout=infinity", "call", WORKER_ADDRESS,
                    WORKER_METHOD("Drain"), "{}");
        return r < 0 ? r : change(leaving, "");
}

/* What is suspended needs no memory on another pod, so it can move even if the first drain found no room. The
 * store has no stopped sandbox and no volume, so those must not stay on a pool that the pod will not have
 * again. That is worth waiting for a pod which is away. */
static int move_the_rest(Leaving *leaving) {
        int r = 0;

        while (r >= 0 && has_work_to_move(leaving) && others(leaving, "staying") > 0) {
                r = drain(leaving);
                if (r >= 0 && has_work_to_move(leaving))
                        r = look_again(leaving);
        }
        return r;
}

static int await_uploads(Leaving *leaving) {
        int r = 0;

        while (r >= 0 && field_int(leaving->node, "unstored_snapshots") > 0 &&
               field_bool(leaving->node, "has_store") && field_bool(leaving->node, "is_ready") &&
               (!field(leaving->node, "store_problem") || monotonic() < leaving->moves_until))
                r = look_again(leaving);
        return r;
}

/* The other pods need the database to save their sandboxes. */
static int outlast_others(Leaving *leaving) {
        int r = 0;

        while (r >= 0 && field_bool(leaving->node, "has_database") && others(leaving, "leaving") > 0)
                r = look_again(leaving);
        return r;
}

static bool is_scaled_away(const json_t *pod) {
        int replicas = kubernetes_get_replicas(pod, &(Fault) {});

        return replicas > 0 && field_int(pod, "ordinal") >= replicas;
}

static int leave(Leaving *leaving) {
        int r = change(leaving, "SELECT FROM pod_begin_leaving(" OWN_NODE ")");
        if (r < 0)
                return r;

        sleep(SECONDS_TO_SETTLE);
        bool is_for_good = is_scaled_away(leaving->pod);

        r = change(leaving, "");
        if (r >= 0)
                r = drain(leaving);
        if (r >= 0)
                r = suspend_the_rest(leaving);
        if (r >= 0 && (is_for_good || field_bool(leaving->pod, "pool_stays_behind")))
                r = move_the_rest(leaving);
        if (r >= 0)
                r = await_uploads(leaving);
        if (r >= 0 && is_for_good)
                r = change(leaving, "SELECT FROM pod_depart(" OWN_NODE ")");
        if (r >= 0)
                r = outlast_others(leaving);

        /* Kubernetes shows a hook's failure as an event, and stops the pod all the same. */
        if (r >= 0 && is_for_good && field_bool(leaving->node, "has_database"))
                return fail(leaving->fault, FAULT_PRECONDITION,
                            "the pod has the rack's database, so nothing works until it is scaled out again");
        if (r >= 0 && is_for_good && field_int(leaving->node, "holdings") > 0)
                return fail(
                        leaving->fault, FAULT_PRECONDITION,
                        "the pod keeps %d sandboxes and volumes, which wait for it to be scaled out again: %s",
                        (int) field_int(leaving->node, "holdings"),
                        field_text_or(leaving->node, "drain_problem",
                                      "they have no store or no pod to go to"));
        return r;
}

int pod_leave(Fault *fault) {
        auto_cleanup(leaving_done) Leaving leaving = { .fault = fault };

        /* Until systemd answers, it has no handler for the signal that stops it. */
        for (usec_t deadline = after(BOOT_TIMEOUT);
             !ATTEMPT("systemctl", "show", "--property=Version") && monotonic() < deadline;)
                sleep(1);
        if (!ATTEMPT("systemctl", "--quiet", "is-active", "space-pod.service"))
                return 0;

        int r = load_pod(&leaving.pod, fault);
        leaving.moves_until = after(field_int(leaving.pod, "grace_seconds") * SEC / 2);
        return r < 0 ? r : leave(&leaving);
}
