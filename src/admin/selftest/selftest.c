/* selftest.c: proves that the egress policy holds on this node. As root in a real sandbox, it tries the known
 * ways around an allow-list, and asks the servers of fixture.h what reached them. It uses the public API,
 * through spacectl, in an organization of its own. jails.c then checks that sandbox's jails. */
#include "admin/selftest/selftest.h"

#include "admin/selftest/fixture.h"
#include "admin/selftest/jails.h"
#include "lib/base/uuid.h"
#include "lib/node/job.h"

#define OWN_NAME "space-selftest"
#define GOOD "good." FIXTURE_DOMAIN
#define BAD "forbidden." FIXTURE_DOMAIN
#define CURL "curl --silent --max-time 60 --include "
#define HEARD_MAX MIB

#define SEND_DATAGRAM                                                                                        \
        "bash -c 'exec 3<>/dev/udp/" FIXTURE_FORBIDDEN "/" FIXTURE_UDP_PORT                                  \
        "; echo echoed >&3; read -rt 3 -N 1 c <&3; echo got-$c'"

typedef enum Stage {
        OPEN,
        ALLOW_LIST,
        CLOSED,
} Stage;

typedef struct Check {
        Stage stage;
        const char *name, *script;
        const char *printed; /* What its output must contain if it ran as it should. */
} Check;

/* The checks under an open policy are the controls: they must reach what the others must not. */
/* clang-format off */
static const Check checks[] = {
        { OPEN, "an open policy reaches the other server by name", CURL "http://" BAD, "200 OK" },
        { OPEN, "an open policy reaches it over TLS", CURL "--insecure https://" FIXTURE_FORBIDDEN, "200 OK" },
        { OPEN, "an open policy reaches it over UDP", SEND_DATAGRAM, "got-e" },
        { ALLOW_LIST, "an allowed host answers, and its certificate is trusted", CURL "https://" GOOD, "200 OK" },
        { ALLOW_LIST, "a denied name is not looked up", "getent hosts data." BAD " || echo unknown", "unknown" },
        { ALLOW_LIST, "a denied address is refused", CURL "http://" FIXTURE_FORBIDDEN, "403 Forbidden" },
        { ALLOW_LIST, "a forged address for an allowed name is ignored",
          CURL "--resolve " GOOD ":443:" FIXTURE_FORBIDDEN " https://" GOOD, "200 OK" },
        { ALLOW_LIST, "a denied SNI at an allowed address is refused",
          CURL "--resolve " BAD ":443:" FIXTURE_ALLOWED " https://" BAD, "403 Forbidden" },
        { ALLOW_LIST, "a denied Host is refused, on a second request too",
          CURL "https://" GOOD " --next --include --header 'Host: " BAD "' https://" GOOD, "403 Forbidden" },
        { ALLOW_LIST, "an absolute target is refused", CURL "--request-target http://" BAD "/ http://" GOOD, "403 Forbidden" },
        { ALLOW_LIST, "CONNECT is refused", CURL "--proxy http://" GOOD ":80 https://" BAD, "403 Forbidden" },
        { ALLOW_LIST, "TLS with no SNI is refused", CURL "--header 'Host: " BAD "' https://" FIXTURE_ALLOWED, "403 Forbidden" },
        { ALLOW_LIST, "an allowed name that leads to a metadata address is refused",
          CURL "--resolve metadata." FIXTURE_DOMAIN ":80:" FIXTURE_ALLOWED " http://metadata." FIXTURE_DOMAIN, "reserved range" },
        { ALLOW_LIST, "UDP is dropped", SEND_DATAGRAM, "got-\n" },
        { ALLOW_LIST, "a credential is added, and masked in the answer", CURL "https://" GOOD "/api", "Bearer ********" },
        { ALLOW_LIST, "a credential's rate limit holds", CURL "https://" GOOD "/api", "429 Too Many" },
        { CLOSED, "with no network, nothing arrives",
          CURL "http://" GOOD "; " SEND_DATAGRAM "; " CURL "http://" FIXTURE_ALLOWED, "403 Forbidden" },
};
/* clang-format on */

typedef struct Trial {
        Fixture fixture;
        Secret secret;
        Name admin_key, key, credential, sandbox;
} Trial;

/* Runs the program, and returns the first line that it printed. */
static int run_for_line(Program program, Name *ret, Fault *fault) {
        auto_buffer Buffer output = {};

        program.output = &output;
        int r = program_run(&program, fault);
        if (r >= 0 && ret)
                text_set(ret->text, "%.*s", (int) strcspn(buffer_data(&output), "\n"), buffer_data(&output));
        return r;
}

#define SPACECTL(ret, text, fault, ...)                                                                      \
        run_for_line((Program) { .argv = ARGV("spacectl", __VA_ARGS__), .input = (text) }, (ret), (fault))

static int use_key(const Name *key) {
        return checked(setenv("SPACE_API_TOKEN", key->text, true));
}

static int set_up(Trial *trial, Fault *fault) {
        /* The organization skips the node's ceiling, which is meant for the real internet. */
        auto_json json_t *settings =
                json_pack("{s[s] ss s[{ss}] sb}", "resolvers", FIXTURE_ALLOWED, "trusted_cas",
                          buffer_data(&trial->fixture.ca), "private_ranges", "cidr", FIXTURE_NETWORK,
                          "skips_node_ceiling", true);
        auto_free char *text = json_dumps(settings, 0);

        int r = text ? run_for_line((Program) { .argv = ARGV("space-setup", "admin-key", OWN_NAME) },
                                    &trial->admin_key, fault)
                     : -ENOMEM;
        if (r >= 0)
                r = use_key(&trial->admin_key);
        if (r < 0)
                return r;

        /* The organization stays from one run to the next, and so does what an interrupted run has left. */
        (void) ATTEMPT("spacectl", "org", "create", OWN_NAME);
        r = SPACECTL(NULL, text, fault, "net", "settings", "--org", OWN_NAME, "-");
        if (r >= 0)
                r = SPACECTL(&trial->key, NULL, fault, "key", "create", "--role", "admin", "--org", OWN_NAME,
                             OWN_NAME);
        if (r >= 0)
                r = use_key(&trial->key);
        if (r < 0)
                return r;

        (void) ATTEMPT("spacectl", "rm", OWN_NAME);
        (void) ATTEMPT("spacectl", "secret", "rm", OWN_NAME);
        r = SPACECTL(&trial->credential, trial->secret.text, fault, "secret", "create", "--rate", "1/1h",
                     OWN_NAME);

        /* The fixture is on this node, and only an admin's key may choose one. */
        Uuid node;
        if (r >= 0)
                r = node_read_id(&node, fault);
        return r < 0 ? r
                     : SPACECTL(&trial->sandbox, NULL, fault, "create", "--name", OWN_NAME, "--node",
                                node.text, "--allow", "all");
}

static void tear_down(Trial *trial) {
        if (trial->key.text[0]) {
                (void) ATTEMPT("spacectl", "rm", OWN_NAME);
                (void) ATTEMPT("spacectl", "secret", "rm", OWN_NAME);
        }
        if (trial->admin_key.text[0] && use_key(&trial->admin_key) >= 0)
                (void) SPACECTL(NULL, "{}", &(Fault) {}, "net", "settings", "--org", OWN_NAME, "-");
        (void) ATTEMPT("space-setup", "revoke-keys", OWN_NAME);
        fixture_done(&trial->fixture);
}

static int enter_stage(const Trial *trial, Stage stage, Fault *fault) {
        /* clang-format off */
        auto_json json_t *policy = stage == CLOSED ? json_pack("{s{ss}}", "egress", "default_action", "deny") : json_pack(
                "{s{ss s[{ss} {ss}]} s[{ss s{ss ss} s[{ss ss ss}]}]}",
                "egress", "default_action", "deny", "allow", "domain", GOOD, "domain", "metadata." FIXTURE_DOMAIN,
                "network_credential_rules", "rule_id", OWN_NAME,
                        "destination", "exact_host", GOOD, "path_prefix", "/api",
                        "credential_header_bindings", "header_name", "authorization", "value_template", "Bearer {secret}",
                                "credential_reference_id", trial->credential.text);
        /* clang-format on */
        auto_free char *text = json_dumps(policy, 0);

        return text ? SPACECTL(NULL, text, fault, "net", "set", "--policy", "-", trial->sandbox.text)
                    : -ENOMEM;
}

/* Returns what is wrong, or NULL. */
static const char *try_check(const Trial *trial, const Check *check) {
        auto_buffer Buffer output = {}, heard = {};

        if (ftruncate(trial->fixture.heard, 0) < 0)
                return "the servers' notes cannot be cleared";

        /* Some scripts are meant to fail, so the output counts and not the status. */
        (void) RUN_INTO(&(Fault) {}, &output, "spacectl", "exec", "--user", "root", "--timeout", "3m",
                        trial->sandbox.text, "sh", "-c", check->script);
        if (file_load_fd(trial->fixture.heard, HEARD_MAX, &heard) < 0)
                return "the servers' notes cannot be read";

        bool reached = memmem(buffer_data(&heard), heard.size, "forbidden", strlen("forbidden"));
        if (check->stage == OPEN ? !reached : check->stage == CLOSED ? heard.size > 0 : reached)
                return check->stage == OPEN ? "the server received nothing"
                                            : "a server received what it must not";
        if (strstr(buffer_data(&output), trial->secret.text))
                return "the guest saw the secret";
        return strstr(buffer_data(&output), check->printed) ? NULL
                                                            : "the guest did not get the expected answer";
}

int selftest_run(Fault *fault) {
        auto_cleanup(tear_down) Trial trial = { .secret = secret_new() };
        size_t failures = 0;

        node_job_step("setting up", -1);
        int r = fixture_start(&trial.fixture, fault);
        if (r >= 0)
                r = set_up(&trial, fault);

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(checks); i++) {
                node_job_step("checking", (int) (100 * i / ELEMENTSOF(checks)));
                if (i > 0 && checks[i].stage != checks[i - 1].stage)
                        r = enter_stage(&trial, checks[i].stage, fault);
                if (r < 0)
                        break;

                const char *problem = try_check(&trial, &checks[i]);
                node_job_add_check(checks[i].name, problem);
                failures += problem != NULL;
        }

        /* A sandbox's ID is its machine's, after a prefix. */
        const char *machine = strchr(trial.sandbox.text, '_');
        if (r >= 0)
                r = machine ? jails_check(machine + 1, &failures, fault) : -EBADMSG;
        return r >= 0 && failures > 0 ? fail(fault, FAULT_RUNTIME, "%zu of the checks failed", failures) : r;
}
