/* main.c: space-webhooks, which posts each organization's events to its webhooks, in order and at least once.
 *
 * It claims the deliveries that are due from the database, under a lease, and runs each in a task. A
 * webhook's position moves on only after a success, and a failure delays the next try exponentially. It
 * trusts the database and space-egress, and no URL or receiver. It runs in the node's network, so the
 * firewall holds it to the same limits as the gateways. */
#include "lib/base/log.h"
#include "lib/db/listener.h"
#include "lib/egress/sealed.h"
#include "lib/ipc/ipc.h"
#include "lib/model/event.h"
#include "lib/task/daemon.h"
#include "lib/task/task.h"
#include "webhooks/post.h"

#define DATABASE_CONNECTIONS 2
#define DELIVERIES_MAX 64
#define LEASE (POST_TIME_MAX + 10 * SEC)
#define RETRY_SECONDS_MAX 300
#define ERROR_DELAY (5 * SEC)

typedef struct Sender {
        Db *db;
        Task *queue;
        bool has_news;
        int running;
} Sender;

typedef struct Delivery {
        Sender *sender;
        json_t *claim;
} Delivery;

static void poke(Sender *sender) {
        sender->has_news = true;
        task_wake(sender->queue);
}

static int deliver(Db *db, const char *webhook, int64_t sequence) {
        auto_json json_t *row = NULL;
        auto_config Config *config = NULL;
        Fault fault = {};

        int r = db_row(
                db, &row,
                SQL("SELECT events.*, url, secret, sealed_url, sealed_secret FROM webhooks JOIN events USING (organization_id) "
                    "WHERE id = $1 AND sequence = $2",
                    webhook, sequence));
        if (r <= 0)
                return r;

        auto_json json_t *event = event_to_json(row);
        const char *organization = field_text(row, "organization_id");

        r = event ? field_open(SECRET_SHOWN, organization, row, "url", &fault) : -ENOMEM;
        if (r >= 0)
                r = field_open(SECRET_WEBHOOK, organization, row, "secret", &fault);
        if (r >= 0)
                r = target_load_config(db, organization, &config, &fault);
        if (r >= 0)
                r = post_event(config, field_text(row, "url"), field_text(row, "secret"), event, &fault);
        if (r >= 0)
                return db_exec(
                        db,
                        SQL("UPDATE webhooks SET position = greatest(position, $2), failures = 0, last_error = NULL, "
                            " last_delivered_at = now(), next_attempt_at = now() WHERE id = $1",
                            webhook, sequence));

        fault_ensure(&fault, r);
        return db_exec(
                db,
                SQL("UPDATE webhooks SET failures = failures + 1, last_error = $2, "
                    " next_attempt_at = now() + least(1 << least(failures, 16), $3) * interval '1 second' WHERE id = $1",
                    webhook, fault.message, RETRY_SECONDS_MAX));
}

static void run_delivery(void *userdata) {
        auto_free Delivery *delivery = userdata;
        auto_json json_t *claim = delivery->claim;

        int r = deliver(delivery->sender->db, field_text(claim, "webhook"), field_int(claim, "event"));
        if (r < 0)
                log_errno(r, "Cannot look after the webhook %s", field_text(claim, "webhook"));
        delivery->sender->running--;
        poke(delivery->sender);
}

/* A delivery that cannot begin is claimed again when its lease ends. */
static void begin_delivery(Sender *sender, json_t *claim) {
        auto_free Delivery *delivery = malloc(sizeof(Delivery));

        if (delivery && task_spawn(run_delivery, delivery, NULL) >= 0) {
                *TAKE_PTR(delivery) = (Delivery) { sender, json_incref(claim) };
                sender->running++;
        }
}

/* Returns the time until the next delivery is due, unless a new event comes first. */
static usec_t begin_what_is_due(Sender *sender) {
        auto_json json_t *claims = NULL, *next = NULL;

        int r = events_publish(sender->db);
        if (r >= 0)
                r = db_rows(sender->db, &claims,
                            SQL("SELECT * FROM claim_deliveries($1, $2 * interval '1 second')",
                                DELIVERIES_MAX - sender->running, LEASE / SEC));
        for_each_item(claim, claims)
                if (field(claim, "event"))
                        begin_delivery(sender, claim);

        if (r >= 0)
                r = db_row(
                        sender->db, &next,
                        SQL("SELECT (extract(epoch FROM min(next_attempt_at) - now()) * 1e6)::bigint AS wait "
                            "FROM webhooks JOIN ledgers USING (organization_id) WHERE position < last_sequence"));
        if (r < 0)
                return ERROR_DELAY;
        return sender->running < DELIVERIES_MAX ? MAX(field_int_or(next, "wait", NEVER), MSEC) : NEVER;
}

static void serve_queue(void *userdata) {
        Sender *sender = userdata;

        for (;;) {
                sender->has_news = false;
                usec_t deadline = after(begin_what_is_due(sender));

                while (!sender->has_news && task_park(deadline) >= 0)
                        continue;
        }
}

static int method_poke(void *sender, const json_t *, IpcReply *, Fault *) {
        poke(sender);
        return 0;
}

static int method_check(void *sender, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_config Config *config = NULL;
        Fault problem = {};
        Target target;

        int r = target_load_config(((Sender *) sender)->db, field_text(parameters, "organization"), &config,
                                   fault);
        if (r >= 0 && target_parse(config, field_text_or(parameters, "url", ""), &target, &problem) < 0)
                reply->body = json_pack("{ss}", "problem", problem.message);
        return r;
}

static void on_event(const char *, const char *, void *sender) {
        poke(sender);
}

static int start(void *userdata) {
        static const IpcMethod methods[] = {
                { WEBHOOKS_METHOD("Check"), method_check, { "space-api" } },
                { WEBHOOKS_METHOD("Poke"), method_poke, { "space-worker" } },
                {},
        };
        Sender *sender = userdata;

        int r = db_new(DATABASE_CONNECTIONS, NEVER, &sender->db);
        if (r >= 0)
                r = task_spawn(serve_queue, sender, &sender->queue);
        if (r >= 0)
                r = db_listen("LISTEN event", on_event, sender, NULL);
        if (r >= 0)
                r = ipc_serve(methods, sender);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Sender sender = {};

        return daemon_run(start, &sender);
}
