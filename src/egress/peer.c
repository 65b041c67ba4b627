/* peer.c: see peer.h. lib/egress/gateway.h has the messages. */
#include "egress/peer.h"

#include <sys/socket.h>

#include "egress/config.h"
#include "egress/keys.h"
#include "egress/report.h"
#include "lib/agent/protocol.h"
#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/egress/gateway.h"

#define HOSTD_TIMEOUT MINUTE
#define SEND_TIMEOUT (30 * SEC)
#define ACKNOWLEDGE_TIMEOUT (10 * SEC)
#define RECHECK_INTERVAL (250 * MSEC)
#define REPORT_INTERVAL_MIN (50 * MSEC)
#define REFUSAL_DELAY (2 * MSEC)
#define PEERS_PER_UID_MAX 4

typedef struct Peer {
        LIST_ENTRY(Peer) link;
        Egress *egress;
        Task *task;
        int fd;
        uid_t uid;
        Uuid sandbox, organization; /* Empty until they are known. */

        /* Serials: of the last change that concerns it, and of the configs that it was sent and has applied.
         */
        int64_t wanted, sent, applied;
        Digest digest; /* Of the one that it was sent. */
        usec_t renew_at, reported_at;
        int64_t since_trim;
} Peer;

/* Consumes the filter. */
static int list_gateways(json_t *filter, json_t **ret, Fault *fault) {
        auto_reply IpcReply reply = {};

        int r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("ListGateways"), filter, after(HOSTD_TIMEOUT), &reply,
                         fault);
        *ret = json_incref(field(reply.body, "gateways"));
        return r;
}

static int identify(Peer *peer) {
        auto_json json_t *gateways = NULL;

        int r = list_gateways(json_pack("{sI}", "uid", (json_int_t) peer->uid), &gateways, &(Fault) {});
        return r < 0 ? r : uuid_parse(field_text(json_array_get(gateways, 0), "machine"), &peer->sandbox);
}

/* Consumes the message. A gateway that has just ended is no failure: its last report is still to be read. */
static int send_message(Peer *peer, json_t *message) {
        auto_json json_t *owned = message;
        auto_buffer Buffer frame = {};

        int r = owned ? frame_append_json(&frame, owned) : -ENOMEM;
        if (r >= 0)
                r = task_send(peer->fd, &frame, after(SEND_TIMEOUT));
        return r == -EPIPE ? 0 : r;
}

static int send_config(Peer *peer) {
        auto_json json_t *config = NULL;
        auto_buffer Buffer intermediate = {};
        int64_t serial = peer->wanted;

        int r = config_load(peer->egress, peer->sandbox.text, &config);
        auto_free char *text = json_dumps(config, JSON_COMPACT);
        if (r < 0 || !text)
                return r < 0 ? r : -ENOMEM;

        Digest digest = sha256_hex(text, strlen(text));
        bool has_it = streq(digest.text, peer->digest.text) && peer->applied == peer->sent &&
                      monotonic() < peer->renew_at;
        (void) uuid_parse(field_text(config, "organization_id"), &peer->organization);
        peer->sent = serial;
        if (has_it) {
                peer->applied = serial;
                wait_queue_wake(&peer->egress->progress);
                return 0;
        }

        peer->digest = digest;
        peer->renew_at = after(INTERMEDIATE_RENEWAL);
        r = keys_issue_intermediate(peer->egress, peer->sandbox.text, &intermediate);
        if (r >= 0 &&
            json_object_set_new(config, "intermediate", json_string(buffer_data(&intermediate))) < 0)
                r = -ENOMEM;
        return r < 0 ? r
                     : send_message(peer,
                                    json_pack("{sO sI}", "config", config, "serial", (json_int_t) serial));
}

static int use_credentials(Peer *peer, const json_t *message) {
        auto_json json_t *spent = NULL;
        Uuid id;

        if (!peer->organization.text[0] || !json_is_array(field(message, "take")) ||
            json_array_size(field(message, "take")) > BINDINGS_MAX)
                return -EBADMSG;
        for_each_item(given, field(message, "take"))
                if (uuid_parse(json_string_value(given), &id) < 0)
                        return -EBADMSG;

        int r = db_row(peer->egress->db, &spent,
                       SQL("SELECT * FROM use_credentials($1, $2)", peer->organization.text,
                           field(message, "take")));

        /* A guest that goes on asking past a limit must not keep the database busy. */
        if (r > 0)
                task_sleep(REFUSAL_DELAY);
        return r < 0 ? r
                     : send_message(peer, json_merge(json_pack("{sI}", "ticket",
                                                               (json_int_t) field_int(message, "ticket")),
                                                     json_pick(spent, "credential", "retry_after")));
}

static int take_message(Peer *peer, const json_t *message) {
        if (field(message, "take"))
                return use_credentials(peer, message);
        if (field(message, "applied")) {
                peer->applied = MIN(field_int(message, "applied"), peer->sent);
                wait_queue_wake(&peer->egress->progress);
                return 0;
        }

        task_sleep(peer->reported_at + REPORT_INTERVAL_MIN - monotonic());
        peer->reported_at = monotonic();

        int r = peer->organization.text[0] ? report_store(peer->egress, peer->sandbox.text,
                                                          peer->organization.text, message, &peer->since_trim)
                                           : 0;
        return r < 0 ? r : send_message(peer, json_pack("{sb}", "logged", true));
}

static int converse(Peer *peer) {
        auto_buffer Buffer input = {};

        for (;;) {
                Frame frame;

                int r = peer->sent < peer->wanted || monotonic() >= peer->renew_at ? send_config(peer) : 0;
                if (r >= 0)
                        r = frame_parse(&input, FRAME_REPLY_MAX, &frame);
                if (r > 0) {
                        auto_json json_t *message = frame_to_json(&frame);

                        buffer_consume(&input, frame.wire_size);
                        r = message ? take_message(peer, message) : -EBADMSG;
                } else if (r == 0 && peer->sent == peer->wanted) {
                        if (input.size == 0)
                                buffer_done(&input);
                        (void) task_wait_fd(peer->fd, EPOLLIN, peer->renew_at);

                        ssize_t count = buffer_read(&input, peer->fd, 16 * KIB);
                        r = count == 0 ? -ECONNRESET : count == -EAGAIN ? 0 : (int) MIN(count, 0);
                }
                if (r < 0)
                        return r;
        }
}

static void serve(void *userdata) {
        auto_free Peer *peer = userdata;

        if (identify(peer) >= 0) {
                int r = converse(peer);
                if (r != -ECONNRESET)
                        log_errno(r, "Dropping the gateway of %s", peer->sandbox.text);
        }

        fd_close(&peer->fd);
        LIST_REMOVE(peer, link);
        wait_queue_wake(&peer->egress->progress);
        if (peer->organization.text[0])
                (void) report_no_flows(peer->egress, peer->sandbox.text);
}

static int on_connection(sd_event_source *, int listener, uint32_t, void *userdata) {
        Egress *egress = userdata;
        struct ucred who;
        size_t count = 0;
        const Peer *other;

        auto_fd int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        auto_free Peer *peer = calloc(1, sizeof(Peer));
        if (fd < 0 || !peer ||
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t) { sizeof(who) }) < 0)
                return 0;

        LIST_FOREACH(other, &egress->peers, link)
                count += other->uid == who.uid;

        *peer = (Peer) { .egress = egress,
                         .fd = fd,
                         .uid = who.uid,
                         .wanted = ++egress->serial,
                         .since_trim = INT32_MAX };
        if (count < PEERS_PER_UID_MAX && task_spawn(serve, peer, &peer->task) >= 0) {
                LIST_INSERT_HEAD(&egress->peers, peer, link);
                TAKE_FD(fd);
                TAKE_PTR(peer);
        }
        return 0;
}

int peers_listen(Egress *egress, int listener) {
        return sd_event_add_io(task_event(), NULL, listener, EPOLLIN, on_connection, egress);
}

static bool may_be(const Uuid *known, const char *wanted) {
        return !wanted || !known->text[0] || streq(known->text, wanted);
}

void peers_invalidate(Egress *egress, const char *sandbox, const char *organization) {
        Peer *peer;

        egress->serial++;
        LIST_FOREACH(peer, &egress->peers, link)
                if (may_be(&peer->sandbox, sandbox) && may_be(&peer->organization, organization)) {
                        peer->wanted = egress->serial;
                        task_wake(peer->task);
                }
}

/* A gateway that is not connected may have a config from before space-egress restarted. */
static bool is_current(const Egress *egress, const json_t *gateway, int64_t serial) {
        bool is_connected = false;
        const Peer *peer;

        LIST_FOREACH(peer, &egress->peers, link)
                if (peer->uid == field_int(gateway, "uid")) {
                        if (peer->applied < MIN(peer->wanted, serial))
                                return false;
                        is_connected = true;
                }
        return is_connected;
}

int peers_refresh(Egress *egress, const char *sandbox, const char *organization, Fault *fault) {
        usec_t deadline = after(ACKNOWLEDGE_TIMEOUT), listed_at = 0;
        auto_json json_t *gateways = NULL;

        peers_invalidate(egress, sandbox, organization);
        for (int64_t serial = egress->serial;;) {
                bool is_waiting = false;
                int r = 0;

                if (monotonic() >= listed_at + RECHECK_INTERVAL) {
                        json_decref(gateways);
                        r = list_gateways(json_pack("{ss*}", "machine", sandbox), &gateways, fault);
                        listed_at = monotonic();
                }
                for_each_item(gateway, gateways) {
                        if (r < 0 || is_current(egress, gateway, serial))
                                continue;

                        is_waiting |= listed_at < deadline;
                        if (is_waiting)
                                break;

                        log_warning("The gateway of %s did not take its new config in time",
                                    field_text(gateway, "machine"));
                        r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("KillGateway"),
                                     json_pick(gateway, "machine"), after(2 * HOSTD_TIMEOUT), NULL, fault);
                }
                if (r < 0 || !is_waiting)
                        return r;
                (void) wait_queue_wait(&egress->progress, listed_at + RECHECK_INTERVAL);
        }
}
