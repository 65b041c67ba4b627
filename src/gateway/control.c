/* control.c: the task that talks to space-egress.
 *
 * It applies each new configuration, asks for the uses of credentials that have a rate limit, and reports the
 * log in batches. If space-egress restarts, the gateway goes on with the configuration that it has, dials
 * again, and sends the batch and the questions that were not answered. */
#include "gateway/control.h"

#include <sys/un.h>

#include "gateway/dns/resolver.h"
#include "gateway/http/exchange.h"
#include "gateway/tcp/serve.h"
#include "gateway/tcp/tls.h"
#include "gateway/udp.h"
#include "lib/agent/protocol.h"
#include "lib/base/log.h"

#define REDIAL_DELAY (100 * MSEC)
#define REPORT_DELAY (100 * MSEC)
#define CONFIG_SIZE_MAX (64 * MIB)

typedef struct Control {
        Gateway *gateway;
        int fd;
        Buffer input, output;

        json_t *report; /* The last batch of the log, until it is acknowledged. */
        Counters reported;
        usec_t report_at;
} Control;

static int put(Control *control, json_t *message) {
        auto_json json_t *owned = message;
        return owned ? frame_append_json(&control->output, owned) : -ENOMEM;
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
        json_decref(TAKE_PTR(gateway->requests_logged));
        tls_reset(gateway);
        flows_review(gateway, is_rerouted);
        udp_review(gateway, is_rerouted);

        r = resolver_configure(gateway);
        if (r >= 0 && is_first)
                r = flows_start(gateway, serve_connection);
        return r >= 0 && is_first ? udp_start(gateway) : r;
}

static int take_message(Control *control, const json_t *message) {
        Exchange *exchange;

        if (field(message, "config")) {
                /* A gateway that cannot apply a configuration exits, because the old one may allow what is
                 * now forbidden. */
                int r = apply_config(control->gateway, field(message, "config"));
                if (r < 0) {
                        log_errno(r, "A gateway cannot apply its config");
                        exit(EXIT_FAILURE);
                }
                return put(control, json_pack("{sO}", "applied", field(message, "serial")));
        }

        if (field_bool(message, "logged"))
                json_decref(TAKE_PTR(control->report));
        LIST_FOREACH(exchange, &control->gateway->waiting, link)
                if (exchange->ticket != 0 && exchange->ticket == field_int(message, "ticket")) {
                        exchange_answer(exchange, message);
                        break;
                }
        return 0;
}

static int receive(Control *control) {
        ssize_t count = buffer_read(&control->input, control->fd, STREAM_PIECE);
        if (count <= 0)
                return count == -EAGAIN ? 0 : -ECONNRESET;

        for (;;) {
                Frame frame;
                int r = frame_parse(&control->input, CONFIG_SIZE_MAX, &frame);
                if (r <= 0)
                        return r;

                auto_json json_t *message = json_loadb(frame.data, frame.size, 0, NULL);
                buffer_consume(&control->input, frame.wire_size);
                if (control->input.size == 0)
                        buffer_done(&control->input);

                r = message ? take_message(control, message) : -EBADMSG;
                if (r < 0)
                        return r;
        }
}

/* Asks about the requests that wait for a rate limit, and refuses those that have waited too long. Returns
 * the earliest deadline of the others. */
static usec_t serve_waiting(Control *control) {
        Gateway *gateway = control->gateway;
        usec_t deadline = NEVER;

        for (Exchange *next, *exchange = LIST_FIRST(&gateway->waiting); exchange; exchange = next) {
                next = LIST_NEXT(exchange, link);
                if (exchange->deadline <= monotonic()) {
                        exchange_answer(exchange, NULL);
                        continue;
                }
                if (exchange->ticket == 0 && control->fd >= 0)
                        (void) put(control, exchange_ask(exchange, ++gateway->last_ticket));
                deadline = MIN(deadline, exchange->deadline);
        }
        return deadline;
}

/* Sends the next batch of the log, after a delay in which equal records are merged. Returns the time at which
 * to call it again. */
static usec_t report(Control *control) {
        Gateway *gateway = control->gateway;

        if (control->report || !audit_has_news(gateway, &control->reported))
                return NEVER;
        if (control->report_at == 0)
                control->report_at = after(REPORT_DELAY);
        if (monotonic() < control->report_at)
                return control->report_at;

        control->report_at = 0;
        control->report = audit_take(gateway, &control->reported);
        (void) put(control, json_incref(control->report));
        return NEVER;
}

static void serve_control_socket(Control *control) {
        int r = control->report ? put(control, json_incref(control->report)) : 0;

        while (r >= 0 && !control->gateway->is_ending) {
                usec_t for_waiting = serve_waiting(control), for_report = report(control);

                r = buffer_send(&control->output, control->fd);
                if (r == 0)
                        buffer_done(&control->output);
                if (r == 0 || r == -EAGAIN) {
                        (void) task_wait_fd(control->fd, EPOLLIN | (r < 0 ? EPOLLOUT : 0),
                                            MIN(for_waiting, for_report));
                        r = receive(control);
                }
        }

        if (r >= 0 && put(control, audit_take(control->gateway, &control->reported)) >= 0)
                (void) task_send(control->fd, &control->output, after(SEC));
}

static void run(void *userdata) {
        static const struct sockaddr_un address = { .sun_family = AF_UNIX,
                                                    .sun_path = GATEWAY_CONTROL_SOCKET };
        Control control = { .gateway = userdata };
        Exchange *exchange;

        while (!control.gateway->is_ending) {
                control.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
                if (control.fd >= 0 &&
                    connect(control.fd, (const struct sockaddr *) &address, sizeof(address)) >= 0)
                        serve_control_socket(&control);

                fd_close(&control.fd);
                buffer_done(&control.input);
                buffer_done(&control.output);
                LIST_FOREACH(exchange, &control.gateway->waiting, link)
                        exchange->ticket = 0;
                (void) serve_waiting(&control);
                if (!control.gateway->is_ending)
                        task_sleep(REDIAL_DELAY);
        }

        control.gateway->control_task = NULL;
        sd_event_exit(task_event(), EXIT_SUCCESS);
}

int control_start(Gateway *gateway) {
        return task_spawn(run, gateway, &gateway->control_task);
}

void control_end(Gateway *gateway) {
        flows_abort(gateway);
        gateway->is_ending = true;
        task_wake(gateway->control_task);
}
