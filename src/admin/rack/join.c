/* join.c: joins a rack. The node verifies the rack's node that made the token, its sponsor, and gets the
 * rack's keys from it. It then gives up its own data and keys. Writing JOINING_FILE is the point of no
 * return: from then on member_resume_join() is repeated, across reboots, until it has completed. */
#include "admin/rack/rack.h"
#include "lib/base/encoding.h"
#include "lib/base/uuid.h"
#include "lib/node/apply.h"
#include "lib/node/certificate.h"
#include "lib/node/network.h"
#include "lib/rack/endpoint.h"

#define SET_UP_TIMEOUT HOUR
#define SECONDS_BETWEEN 10

#define CURL_ARGV(...)                                                                                       \
        ARGV("curl", "--disable", "--silent", "--show-error", "--globoff", "--noproxy", "*", "--max-time",   \
             "60", "--connect-timeout", "10", "--insecure", __VA_ARGS__)

static int check_empty(Fault *fault) {
        auto_json json_t *count = NULL;

        int r = run_sql(
                SERVER_OWN,
                "SELECT (SELECT count(*) FROM sandboxes WHERE state <> 'deleted') + (SELECT count(*) FROM volume_status) + (SELECT count(*) FROM custom_templates)",
                NULL, &count, fault);
        if (r >= 0 && json_integer_value(count) > 0)
                return fail(
                        fault, FAULT_PRECONDITION,
                        "joining would destroy this node's sandboxes, volumes and templates (%d); it needs erase for that",
                        (int) json_integer_value(count));
        return r;
}

/* Chooses the node's address, which by default is the source address of the route to the sponsor. */
static int address_towards(const char *given, const char *sponsor, Address *ret, Fault *fault) {
        auto_cleanup(freeaddrinfop) struct addrinfo *peer = NULL;
        struct sockaddr_storage own;
        socklen_t size = sizeof(own);
        Name routed = {};

        auto_fd int fd =
                getaddrinfo(sponsor, "443", &(struct addrinfo) { AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM },
                            &peer) == 0
                        ? socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                        : -EBADF;
        if (fd < 0 || connect(fd, peer->ai_addr, peer->ai_addrlen) < 0 ||
            getsockname(fd, (struct sockaddr *) &own, &size) < 0 ||
            getnameinfo((struct sockaddr *) &own, size, routed.text, sizeof(routed.text), NULL, 0,
                        NI_NUMERICHOST) != 0)
                return fail(fault, FAULT_UNAVAILABLE, "this node has no route to %s", sponsor);
        return rack_choose_address(given, routed.text, ret, fault);
}

/* Checks the sponsor's key against the start of its hash, which the token holds. It returns the whole hash,
 * to which curl is then pinned. */
static int verify_sponsor(const char *origin, const char *token, Buffer *pin, Fault *fault) {
        auto_buffer Buffer chain = {}, raw = {};
        Digest digest;

        int r = program_run(&(Program) { .argv = CURL_ARGV("--output", "/dev/null", "--write-out", "%{certs}",
                                                           FORMAT("%s/healthz", origin)),
                                         .output = &chain,
                                         .uid = FETCH_ID },
                            fault);
        if (r < 0)
                return fail(fault, FAULT_UNAVAILABLE, "the rack does not answer: %s", fault->message);
        if (certificate_pin(buffer_data(&chain), &digest) < 0 ||
            strncmp(digest.text, token + JOIN_SECRET_DIGITS, JOIN_PIN_DIGITS) != 0)
                return fail_field(
                        fault, FAULT_INVALID, "token",
                        "%s does not have the certificate that the token names; check the token, or make a new one",
                        origin);

        r = buffer_append_hex(&raw, digest.text);
        return r < 0 ? r : base64_encode(buffer_data(&raw), raw.size, pin);
}

static int ask_to_join(const char *token, const char *sponsor, const Uuid *node, json_t **ret, Fault *fault) {
        const char *origin =
                strchr(sponsor, ':') ? FORMAT("https://[%s]", sponsor) : FORMAT("https://%s", sponsor);
        auto_buffer Buffer pin = {}, output = {};

        int r = verify_sponsor(origin, token, &pin, fault);
        if (r >= 0)
                r = program_run(
                        &(Program) {
                                .argv = CURL_ARGV("--pinnedpubkey",
                                                  FORMAT("sha256//%.*s", (int) pin.size, buffer_data(&pin)),
                                                  "--json", "@-", FORMAT("%s/rack/v1/join", origin)),
                                .input =
                                        FORMAT("{\"token\": \"%s\", \"node_id\": \"%s\"}", token, node->text),
                                .output = &output,
                                .uid = FETCH_ID },
                        fault);
        if (r < 0)
                return r;

        auto_json json_t *answer = json_loads(buffer_data(&output), 0, NULL);
        bool is_whole = json_is_object(field(answer, "directory"));
        for (const SharedFile *file = shared_files; file->name; file++)
                is_whole &= field_text(field(answer, "files"), file->name) != NULL;
        if (!is_whole)
                return fail(fault,
                            field_is(answer, "code", "unauthorized") ? FAULT_INVALID : FAULT_UNAVAILABLE,
                            "the rack refused: %.400s",
                            field_text_or(answer, "message", "its answer makes no sense"));

        *ret = TAKE_PTR(answer);
        return 0;
}

/* Asks the rack to admit this node. Nothing on the node changes until its last step, which writes
 * JOINING_FILE. */
static int apply_for_membership(const json_t *request, Fault *fault) {
        Address address;
        char *token = FORMAT("%s", field_text_or(request, "token", ""));
        auto_json json_t *answer = NULL;
        Name machine = node_machine_id();

        text_to_lower(token);
        if (complain_join_token(token))
                return fail_field(fault, FAULT_INVALID, "token", "the token %s", complain_join_token(token));
        if (node_is_member())
                return fail(fault, FAULT_CONFLICT,
                            "this node is in a rack already; only a factory reset takes it out");

        /* The node's new ID is the same for each try, so that a try whose answer was lost does not use the
         * token up. */
        Digest seed =
                sha256_hex(FORMAT("%s %s", machine.text, token), strlen(machine.text) + 1 + strlen(token));
        const char *sponsor = strchr(token, '@') + 1;
        Uuid node;

        int r = uuid_parse_compact(FORMAT("%.12s8%.3s8%.15s", seed.text, seed.text + 12, seed.text + 15),
                                   &node);
        if (r >= 0 && !field_bool(request, "erase"))
                r = check_empty(fault);
        if (r >= 0)
                r = address_towards(field_text(request, "address"), sponsor, &address, fault);
        if (r >= 0)
                r = ask_to_join(token, sponsor, &node, &answer, fault);
        if (r < 0)
                return r;

        json_object_update_new(answer, json_pack("{ss ss}", "node", node.text, "address", address.text));
        return fault_explain(fault, file_replace_json(JOINING_FILE, answer), "store the rack's keys");
}

static int then_join(Admin *, Fault *fault) {
        auto_json json_t *settings = node_settings();

        admin_wait_for_reply_delivery();
        int r = node_stop_services(fault);
        if (r >= 0)
                r = member_resume_join(fault);
        if (r >= 0)
                r = apply_files(settings, fault);
        return r < 0 ? r : rack_restart_services(fault);
}

int method_join_rack(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = apply_for_membership(parameters, fault);
        return r < 0 ? r : admin_job_answer(admin, "join", then_join, reply);
}

static int try_as_set_up(const json_t *request, Fault *fault) {
        auto_fd int lock = node_lock(fault);

        int r = lock < 0 ? lock : apply_for_membership(request, fault);
        return r < 0 ? r : then_join(NULL, fault);
}

/* It tries again for a while, since the network or the rack may still be coming up. */
int join_as_set_up(Fault *fault) {
        auto_json json_t *request = json_load_file(JOIN_REQUEST_FILE, 0, NULL);

        for (usec_t deadline = after(SET_UP_TIMEOUT); request && file_exists(JOIN_REQUEST_FILE);
             sleep(SECONDS_BETWEEN)) {
                *fault = (Fault) {};
                int r = try_as_set_up(request, fault);
                if (r >= 0)
                        break;

                fault_ensure(fault, r);
                bool gives_up =
                        monotonic() > deadline || fault->kind == FAULT_PRECONDITION ||
                        (fault->kind == FAULT_INVALID && !streq(fault_detail(fault, "field"), "address"));
                char text[1024];
                node_notice(text_set(text, "%s: %s",
                                     gives_up ? "This node has not joined the rack, and stands alone"
                                              : "Still trying to join the rack",
                                     fault->message));
                if (gives_up)
                        return file_remove(JOIN_REQUEST_FILE);
        }
        node_notice(NULL);
        return 0;
}
