/* gateways.c: the conversation with each gateway. lib/egress/gateway.h has the messages.
 *
 * A change of policy must be in force by the time its request is answered. So each change gets a serial
 * number, each config carries the serial that it was loaded for, and a gateway acknowledges the serial that
 * it has applied. gateways_refresh() waits for those acknowledgements, and has a gateway killed that does not
 * send one in time. */
#include "egress/gateways.h"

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
#define CONNECTIONS_PER_UID_MAX 4

#define BUCKET_OF(egress, uid) (&(egress)->gateways_by_uid[(uid_t) (uid) % UID_BUCKETS])

typedef struct Gateway {
        LIST_ENTRY(Gateway) link, uid_link;
        Egress *egress;
        Task *task;
        int fd;
        uid_t uid;
        Uuid sandbox, organization; /* Empty until they are known. */

        int64_t wanted;        /* The serial of the last change that concerns this gateway. */
        int64_t sent, applied; /* The serials of the last config that it was sent, and has acknowledged. */
        Digest digest;         /* Of the config that it was sent. */
        usec_t renew_at;       /* When it needs a new intermediate CA. */
        usec_t reported_at;
        int64_t since_trim; /* See report_store(). */
} Gateway;

/* Consumes the filter. */
static int list_gateways(json_t *filter, json_t **ret, Fault *fault) {
        auto_reply IpcReply reply = {};

        int r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("ListGateways"), filter, after(HOSTD_TIMEOUT), &reply,
                         fault);
        *ret = json_incref(field(reply.body, "gateways"));
        return r;
}

static int identify(Gateway *gateway) {
        auto_json json_t *gateways = NULL;

        int r = list_gateways(json_pack("{sI}", "uid", (json_int_t) gateway->uid), &gateways, &(Fault) {});
        return r < 0 ? r : uuid_parse(field_text(json_array_get(gateways, 0), "machine"), &gateway->sandbox);
}

/* Consumes the message. A gateway that has just ended is no failure: its last report is still to be read. */
static int send_message(Gateway *gateway, json_t *message) {
        auto_json json_t *owned = message;
        auto_buffer Buffer frame = {};

        int r = owned ? frame_append_json(&frame, owned) : -ENOMEM;
        if (r >= 0)
                r = task_send(gateway->fd, &frame, after(SEND_TIMEOUT));
        return r == -EPIPE ? 0 : r;
}

static int send_config(Gateway *gateway) {
        auto_json json_t *config = NULL;
        auto_buffer Buffer intermediate = {};
        int64_t serial = gateway->wanted;

        int r = config_load(gateway->egress, gateway->sandbox.text, &config);
        auto_free char *text = json_dumps(config, JSON_COMPACT);
        if (r < 0 || !text)
                return r < 0 ? r : -ENOMEM;

        Digest digest = sha256_hex(text, strlen(text));
        /* Most changes leave a given gateway's config as it was, and then nothing is sent. */
        bool is_unchanged = streq(digest.text, gateway->digest.text) && gateway->applied == gateway->sent &&
                            monotonic() < gateway->renew_at;
        (void) uuid_parse(field_text(config, "organization_id"), &gateway->organization);
        gateway->sent = serial;
        if (is_unchanged) {
                gateway->applied = serial;
                wait_queue_wake(&gateway->egress->progress);
                return 0;
        }

        gateway->digest = digest;
        gateway->renew_at = after(INTERMEDIATE_RENEWAL);
        r = keys_issue_intermediate(gateway->egress, gateway->sandbox.text, &intermediate);
        if (r >= 0 &&
            json_object_set_new(config, "intermediate", json_string(buffer_data(&intermediate))) < 0)
                r = -ENOMEM;
        return r < 0 ? r
                     : send_message(gateway,
                                    json_pack("{sO sI}", "config", config, "serial", (json_int_t) serial));
}

static int use_credentials(Gateway *gateway, const json_t *message) {
        auto_json json_t *spent = NULL;
        Uuid id;

        if (!gateway->organization.text[0] || !json_is_array(field(message, "take")) ||
            json_array_size(field(message, "take")) > BINDINGS_MAX)
                return -EBADMSG;
        for_each_item(given, field(message, "take"))
                if (uuid_parse(json_string_value(given), &id) < 0)
                        return -EBADMSG;

        int r = db_row(gateway->egress->db, &spent,
                       SQL("SELECT * FROM use_credentials($1, $2)", gateway->organization.text,
                           field(message, "take")));

        /* A guest that goes on asking past a limit must not keep the database busy. */
        if (r > 0)
                task_sleep(REFUSAL_DELAY);
        return r < 0 ? r
                     : send_message(gateway, json_merge(json_pack("{sI}", "ticket",
                                                                  (json_int_t) field_int(message, "ticket")),
                                                        json_pick(spent, "credential", "retry_after")));
}

static int take_message(Gateway *gateway, const json_t *message) {
        if (field(message, "take"))
                return use_credentials(gateway, message);
        if (field(message, "applied")) {
                gateway->applied = MIN(field_int(message, "applied"), gateway->sent);
                wait_queue_wake(&gateway->egress->progress);
                return 0;
        }

        task_sleep(gateway->reported_at + REPORT_INTERVAL_MIN - monotonic());
        gateway->reported_at = monotonic();

        int r = gateway->organization.text[0]
                        ? report_store(gateway->egress, gateway->sandbox.text, gateway->organization.text,
                                       message, &gateway->since_trim)
                        : 0;
        return r < 0 ? r : send_message(gateway, json_pack("{sb}", "logged", true));
}

static int converse(Gateway *gateway) {
        auto_buffer Buffer input = {};

        for (;;) {
                Frame frame;

                int r = gateway->sent < gateway->wanted || monotonic() >= gateway->renew_at
                                ? send_config(gateway)
                                : 0;
                if (r >= 0)
                        r = frame_parse(&input, FRAME_REPLY_MAX, &frame);
                if (r > 0) {
                        auto_json json_t *message = frame_to_json(&frame);

                        buffer_consume(&input, frame.wire_size);
                        r = message ? take_message(gateway, message) : -EBADMSG;
                } else if (r == 0 && gateway->sent == gateway->wanted) {
                        if (input.size == 0)
                                buffer_done(&input);
                        (void) task_wait_fd(gateway->fd, EPOLLIN, gateway->renew_at);

                        ssize_t count = buffer_read(&input, gateway->fd, 16 * KIB);
                        r = count == 0 ? -ECONNRESET : count == -EAGAIN ? 0 : (int) MIN(count, 0);
                }
                if (r < 0)
                        return r;
        }
}

static void serve(void *userdata) {
        auto_free Gateway *gateway = userdata;

        if (identify(gateway) >= 0) {
                int r = converse(gateway);
                if (r != -ECONNRESET)
                        log_errno(r, "Dropping the gateway of %s", gateway->sandbox.text);
        }

        fd_close(&gateway->fd);
        LIST_REMOVE(gateway, link);
        LIST_REMOVE(gateway, uid_link);
        wait_queue_wake(&gateway->egress->progress);
        if (gateway->organization.text[0])
                (void) report_no_flows(gateway->egress, gateway->sandbox.text);
}

static int on_connection(sd_event_source *, int listener, uint32_t, void *userdata) {
        Egress *egress = userdata;
        struct ucred who;
        size_t count = 0;
        const Gateway *other;

        auto_fd int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        auto_free Gateway *gateway = calloc(1, sizeof(Gateway));
        if (fd < 0 || !gateway ||
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t) { sizeof(who) }) < 0)
                return 0;

        LIST_FOREACH(other, BUCKET_OF(egress, who.uid), uid_link)
                count += other->uid == who.uid;

        *gateway = (Gateway) { .egress = egress,
                               .fd = fd,
                               .uid = who.uid,
                               .wanted = ++egress->serial,
                               .since_trim = INT32_MAX };
        if (count < CONNECTIONS_PER_UID_MAX && task_spawn(serve, gateway, &gateway->task) >= 0) {
                LIST_INSERT_HEAD(&egress->gateways, gateway, link);
                LIST_INSERT_HEAD(BUCKET_OF(egress, who.uid), gateway, uid_link);
                TAKE_FD(fd);
                TAKE_PTR(gateway);
        }
        return 0;
}

int gateways_listen(Egress *egress, int listener) {
        return sd_event_add_io(task_event(), NULL, listener, EPOLLIN, on_connection, egress);
}

/* A gateway whose sandbox or organization is not known yet may be the one that is meant. */
static bool may_match(const Uuid *known, const char *wanted) {
        return !wanted || !known->text[0] || streq(known->text, wanted);
}

void gateways_invalidate(Egress *egress, const char *sandbox, const char *organization) {
        Gateway *gateway;

        egress->serial++;
        LIST_FOREACH(gateway, &egress->gateways, link)
                if (may_match(&gateway->sandbox, sandbox) &&
                    may_match(&gateway->organization, organization)) {
                        gateway->wanted = egress->serial;
                        task_wake(gateway->task);
                }
}

/* Takes an item of space-hostd's list. A gateway that is not connected does not count as current, since it
 * may have a config from before space-egress restarted. */
static bool is_current(const Egress *egress, const json_t *listed, int64_t serial) {
        bool is_connected = false;
        const Gateway *gateway;

        LIST_FOREACH(gateway, BUCKET_OF(egress, field_int(listed, "uid")), uid_link)
                if (gateway->uid == field_int(listed, "uid")) {
                        if (gateway->applied < MIN(gateway->wanted, serial))
                                return false;
                        is_connected = true;
                }
        return is_connected;
}

int gateways_refresh(Egress *egress, const char *sandbox, const char *organization, Fault *fault) {
        usec_t deadline = after(ACKNOWLEDGE_TIMEOUT), listed_at = 0;
        auto_json json_t *gateways = NULL;

        gateways_invalidate(egress, sandbox, organization);
        for (int64_t serial = egress->serial;;) {
                bool is_waiting = false;
                int r = 0;

                if (monotonic() >= listed_at + RECHECK_INTERVAL) {
                        json_decref(gateways);
                        r = list_gateways(json_pack("{ss*}", "machine", sandbox), &gateways, fault);
                        listed_at = monotonic();
                }

                /* Each acknowledgement leads here, so the gateways that are dealt with leave the list. */
                for (size_t left = json_array_size(gateways); r >= 0 && left > 0;
                     json_array_remove(gateways, --left)) {
                        const json_t *listed = json_array_get(gateways, left - 1);
                        if (is_current(egress, listed, serial))
                                continue;

                        is_waiting = listed_at < deadline;
                        if (is_waiting)
                                break;

                        log_warning("The gateway of %s did not take its new config in time",
                                    field_text(listed, "machine"));
                        r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("KillGateway"), json_pick(listed, "machine"),
                                     after(2 * HOSTD_TIMEOUT), NULL, fault);
                }
                if (r < 0 || !is_waiting)
                        return r;
                (void) wait_queue_wait(&egress->progress, listed_at + RECHECK_INTERVAL);
        }
}
