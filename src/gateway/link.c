/* link.c: see link.h. */
#include "gateway/link.h"

#include <sys/un.h>

#include "gateway/exchange.h"
#include "gateway/resolver.h"
#include "gateway/serve.h"
#include "gateway/tls.h"
#include "gateway/udp.h"
#include "lib/agent/protocol.h"
#include "lib/base/log.h"

#define REDIAL_DELAY (100 * MSEC)
#define REPORT_DELAY (100 * MSEC)
#define CONFIG_SIZE_MAX (64 * MIB)

typedef struct Link {
        Gateway *gateway;
        int fd;
        Buffer input, output;

        json_t *report; /* Kept until it is acknowledged. */
        Counters reported;
        usec_t report_at;
} Link;

static int put(Link *link, json_t *message) {
        auto_json json_t *owned = message;
        return owned ? frame_append_json(&link->output, owned) : -ENOMEM;
}

static int apply_config(Gateway *gateway, const json_t *json) {
        bool is_first = !gateway->config;
        Config *config;

        int r = config_new(json, &config);
        if (r < 0)
                return r;

        const Config *last = is_first ? config : gateway->config;
        bool is_rerouted =
                last->source != config->source || last->proxy.port != config->proxy.port ||
                !streq(last->proxy.host, config->proxy.host) ||
                (last->socks.json != config->socks.json && !json_equal(last->socks.json, config->socks.json));

        config_unref(gateway->config);
        gateway->config = config;
        gateway->allowance = 0;
        tls_reset(gateway);
        flows_review(gateway, is_rerouted);
        udp_review(gateway, is_rerouted);

        r = resolver_configure(gateway);
        if (r >= 0 && is_first)
                r = flows_start(gateway, serve_connection);
        return r >= 0 && is_first ? udp_start(gateway) : r;
}

static int take_message(Link *link, const json_t *message) {
        Exchange *exchange;

        if (field(message, "config")) {
                /* Going on with the old one would allow what may be forbidden now. */
                int r = apply_config(link->gateway, field(message, "config"));
                if (r < 0) {
                        log_errno(r, "A gateway cannot apply its config");
                        exit(EXIT_FAILURE);
                }
                return put(link, json_pack("{sO}", "applied", field(message, "serial")));
        }

        if (field_bool(message, "logged"))
                json_decref(TAKE_PTR(link->report));
        LIST_FOREACH(exchange, &link->gateway->waiting, link)
                if (exchange->ticket != 0 && exchange->ticket == field_int(message, "ticket")) {
                        exchange_answer(exchange, message);
                        break;
                }
        return 0;
}

static int receive(Link *link) {
        ssize_t count = buffer_read(&link->input, link->fd, STREAM_PIECE);
        if (count <= 0)
                return count == -EAGAIN ? 0 : -ECONNRESET;

        for (;;) {
                Frame frame;
                int r = frame_parse(&link->input, CONFIG_SIZE_MAX, &frame);
                if (r <= 0)
                        return r;

                auto_json json_t *message = json_loadb(frame.data, frame.size, 0, NULL);
                buffer_consume(&link->input, frame.wire_size);
                if (link->input.size == 0)
                        buffer_done(&link->input);

                r = message ? take_message(link, message) : -EBADMSG;
                if (r < 0)
                        return r;
        }
}

/* Returns when the next of them gives up. */
static usec_t serve_waiting(Link *link) {
        Gateway *gateway = link->gateway;
        usec_t deadline = NEVER;

        for (Exchange *next, *exchange = LIST_FIRST(&gateway->waiting); exchange; exchange = next) {
                next = LIST_NEXT(exchange, link);
                if (exchange->deadline <= monotonic()) {
                        exchange_answer(exchange, NULL);
                        continue;
                }
                if (exchange->ticket == 0 && link->fd >= 0)
                        (void) put(link, exchange_ask(exchange, ++gateway->last_ticket));
                deadline = MIN(deadline, exchange->deadline);
        }
        return deadline;
}

/* The delay lets equal records gather. Returns when to come back. */
static usec_t report(Link *link) {
        Gateway *gateway = link->gateway;

        if (link->report || !audit_has_news(gateway, &link->reported))
                return NEVER;
        if (link->report_at == 0)
                link->report_at = after(REPORT_DELAY);
        if (monotonic() < link->report_at)
                return link->report_at;

        link->report_at = 0;
        link->report = audit_take(gateway, &link->reported);
        (void) put(link, json_incref(link->report));
        return NEVER;
}

static void converse(Link *link) {
        int r = link->report ? put(link, json_incref(link->report)) : 0;

        while (r >= 0 && !link->gateway->is_ending) {
                usec_t for_waiting = serve_waiting(link), for_report = report(link);

                r = buffer_send(&link->output, link->fd);
                if (r == 0)
                        buffer_done(&link->output);
                if (r == 0 || r == -EAGAIN) {
                        (void) task_wait_fd(link->fd, EPOLLIN | (r < 0 ? EPOLLOUT : 0),
                                            MIN(for_waiting, for_report));
                        r = receive(link);
                }
        }

        if (r >= 0 && put(link, audit_take(link->gateway, &link->reported)) >= 0)
                (void) task_send(link->fd, &link->output, after(SEC));
}

static void run(void *userdata) {
        static const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = GATEWAY_LINK };
        Link link = { .gateway = userdata };
        Exchange *exchange;

        while (!link.gateway->is_ending) {
                link.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
                if (link.fd >= 0 &&
                    connect(link.fd, (const struct sockaddr *) &address, sizeof(address)) >= 0)
                        converse(&link);

                fd_close(&link.fd);
                buffer_done(&link.input);
                buffer_done(&link.output);
                LIST_FOREACH(exchange, &link.gateway->waiting, link)
                        exchange->ticket = 0;
                (void) serve_waiting(&link);
                if (!link.gateway->is_ending)
                        task_sleep(REDIAL_DELAY);
        }

        link.gateway->link = NULL;
        sd_event_exit(task_event(), EXIT_SUCCESS);
}

int link_start(Gateway *gateway) {
        return task_spawn(run, gateway, &gateway->link);
}

void link_end(Gateway *gateway) {
        flows_abort(gateway);
        gateway->is_ending = true;
        task_wake(gateway->link);
}
