/* resolver.c: runs c-ares on the event loop, and remembers which names led to which addresses. A protocol
 * such as SSH does not name its host, so that record is how a rule for a name can apply to it. */
#include "gateway/dns/resolver.h"

#include "lib/base/text.h"

#define TRY_TIMEOUT_MSEC 2000
#define TRIES 2
#define CACHE_SECONDS_MAX 60
#define REMEMBERED_MAX 256
#define REMEMBERED_ADDRESSES_MAX 32

typedef struct Watch {
        LIST_ENTRY(Watch) link;
        sd_event_source *source;
} Watch;

typedef struct Answer {
        char *name;
        Ip *addresses;
        size_t count;
} Answer;

struct Resolver {
        ares_channel_t *channel;
        LIST_HEAD(, Watch) watches;
        Answer answers[REMEMBERED_MAX]; /* The latest first. */
};

typedef struct Lookup {
        Task *task;
        ares_dns_record_t *response;
        bool is_over;
} Lookup;

static int on_socket(sd_event_source *, int fd, uint32_t events, void *resolver) {
        ares_process_fd(((Resolver *) resolver)->channel, events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
                        events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
        return 0;
}

static void on_socket_state(void *userdata, ares_socket_t fd, int readable, int writable) {
        uint32_t events = (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0);
        Resolver *resolver = userdata;
        Watch *watch;

        LIST_FOREACH(watch, &resolver->watches, link)
                if (sd_event_source_get_io_fd(watch->source) == fd)
                        break;

        if (watch && events)
                (void) sd_event_source_set_io_events(watch->source, events);
        else if (watch) {
                LIST_REMOVE(watch, link);
                sd_event_source_disable_unref(watch->source);
                free(watch);
        } else if (events) {
                watch = calloc(1, sizeof(Watch));
                if (watch &&
                    sd_event_add_io(task_event(), &watch->source, fd, events, on_socket, resolver) >= 0)
                        LIST_INSERT_HEAD(&resolver->watches, watch, link);
                else
                        free(watch);
        }
}

int resolver_configure(Gateway *gateway) {
        if (!gateway->resolver) {
                Resolver *resolver = gateway->resolver = calloc(1, sizeof(Resolver));
                struct ares_options options = {
                        .flags = ARES_FLAG_EDNS | ARES_FLAG_NOALIASES,
                        .timeout = TRY_TIMEOUT_MSEC,
                        .tries = TRIES,
                        .qcache_max_ttl = CACHE_SECONDS_MAX,
                        .sock_state_cb = on_socket_state,
                        .sock_state_cb_data = resolver,
                };

                if (!resolver ||
                    ares_init_options(&resolver->channel, &options,
                                      ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                              ARES_OPT_QUERY_CACHE | ARES_OPT_SOCK_STATE_CB) != ARES_SUCCESS)
                        return -ENOMEM;
        }
        return ares_set_servers_ports_csv(gateway->resolver->channel, gateway->config->resolvers) ==
                               ARES_SUCCESS
                       ? 0
                       : -EINVAL;
}

static void on_response(void *userdata, ares_status_t, size_t, const ares_dns_record_t *response) {
        Lookup *lookup = userdata;

        lookup->response = response ? ares_dns_record_duplicate(response) : NULL;
        lookup->is_over = true;
        task_wake(lookup->task);
}

ares_dns_record_t *resolver_query(Gateway *gateway, const char *name, ares_dns_rec_type_t type) {
        ares_channel_t *channel = gateway->resolver->channel;
        Lookup lookup = { .task = task_current() };

        /* c-ares always calls back, at the latest when its tries are used up. */
        (void) ares_query_dnsrec(channel, name, ARES_CLASS_IN, type, on_response, &lookup, NULL);
        while (!lookup.is_over) {
                struct timeval most = { .tv_sec = 1 }, left;
                const struct timeval *wait = ares_timeout(channel, &most, &left);

                if (task_park(after(wait->tv_sec * SEC + wait->tv_usec + MSEC)) < 0)
                        ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
        }
        return lookup.response;
}

void resolver_remember(Gateway *gateway, const char *name, const ares_dns_record_t *response) {
        Answer *answers = gateway->resolver->answers;
        Ip addresses[REMEMBERED_ADDRESSES_MAX];
        size_t count = dns_response_addresses(response, addresses, ELEMENTSOF(addresses)), place = 0;
        if (count == 0)
                return;

        while (place + 1 < REMEMBERED_MAX && answers[place].name && !streq(answers[place].name, name))
                place++;
        free(answers[place].name);
        free(answers[place].addresses);
        memmove(answers + 1, answers, place * sizeof(Answer));

        answers[0] = (Answer) { strdup(name), calloc(count, sizeof(Ip)), 0 };
        if (answers[0].name && answers[0].addresses) {
                memcpy(answers[0].addresses, addresses, count * sizeof(Ip));
                answers[0].count = count;
        }
}

void resolver_recall(const Gateway *gateway, Target *target) {
        const Answer *answers = gateway->resolver->answers;
        Target candidate = *target;
        bool has_best = false;

        for (const Answer *answer = answers; answer < answers + REMEMBERED_MAX; answer++)
                for (size_t i = 0; i < answer->count; i++) {
                        if (answer->addresses[i] != target->ip)
                                continue;

                        text_set(candidate.name, "%s", answer->name);

                        /* Another name for the same address must not hide one that has rules for its
                         * requests. */
                        if (rules_deny_requests_by_name(&gateway->config->rules, &candidate)) {
                                *target = candidate;
                                return;
                        }

                        Verdict verdict = rules_judge(&gateway->config->rules, &candidate);
                        bool is_best = verdict.allowed && !verdict.needs_http;
                        if (!has_best && (is_best || !target->name[0]))
                                *target = candidate;
                        has_best |= is_best;
                }
}
