/* resolver.c: looks names up on a thread, one lookup at a time for each endpoint. */
#include "link/resolver.h"

#include "lib/task/thread.h"

/* A lookup that takes longer goes on, and its answer serves the next attempt. */
#define LOOKUP_TIMEOUT (2 * SEC)

typedef struct Resolution {
        LIST_ENTRY(Resolution) entry;
        Endpoint endpoint;
        json_t *addresses; /* The last answer, with the one to dial first. */
        json_t *answer;    /* The thread's, while is_under_way. */
        bool is_under_way;
        WaitQueue ended;
} Resolution;

static void look_up(void *userdata) {
        Resolution *resolution = userdata;
        auto_cleanup(freeaddrinfop) struct addrinfo *found = NULL;
        Name address;

        if (getaddrinfo(resolution->endpoint.host, NULL,
                        &(struct addrinfo) { AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM }, &found) != 0)
                return;

        for (const struct addrinfo *each = found; each; each = each->ai_next)
                if (getnameinfo(each->ai_addr, each->ai_addrlen, address.text, sizeof(address.text), NULL, 0,
                                NI_NUMERICHOST) == 0 &&
                    !array_has_text(resolution->answer, address.text))
                        json_array_append_new(resolution->answer, json_string(address.text));
}

/* DNS servers shuffle their answers. The addresses that are known keep their order, so that each gets its
 * turn. */
static void take_answer(json_t *addresses, const json_t *answer) {
        for (size_t i = json_array_size(addresses); i-- > 0;)
                if (!array_has_text(answer, json_string_value(json_array_get(addresses, i))))
                        json_array_remove(addresses, i);
        for_each_text(address, answer)
                if (!array_has_text(addresses, address))
                        json_array_append_new(addresses, json_string(address));
}

static void run_lookup(void *userdata) {
        Resolution *resolution = userdata;

        resolution->answer = json_array();
        if (task_run_on_thread(look_up, resolution) >= 0 && json_array_size(resolution->answer) > 0)
                take_answer(resolution->addresses, resolution->answer);
        json_decref(TAKE_PTR(resolution->answer));
        resolution->is_under_way = false;
        wait_queue_wake(&resolution->ended);
}

static void refresh(Resolution *resolution) {
        usec_t deadline = after(LOOKUP_TIMEOUT);

        if (!resolution->is_under_way)
                resolution->is_under_way = task_spawn(run_lookup, resolution, NULL) >= 0;
        while (resolution->is_under_way && wait_queue_wait(&resolution->ended, deadline) >= 0)
                continue;
}

static Resolution *resolution_of(Link *link, const Endpoint *endpoint) {
        Resolution *resolution;

        LIST_FOREACH(resolution, &link->resolutions, entry)
                if (endpoint_equal(&resolution->endpoint, endpoint))
                        return resolution;

        resolution = malloc(sizeof(Resolution));
        if (resolution) {
                *resolution = (Resolution) { .endpoint = *endpoint, .addresses = json_array() };
                LIST_INSERT_HEAD(&link->resolutions, resolution, entry);
        }
        return resolution;
}

static const char *first_address(const Resolution *resolution) {
        return json_string_value(json_array_get(resolution->addresses, 0));
}

int resolver_find(Link *link, const Endpoint *endpoint, Name *ret) {
        const char *address = endpoint->host;

        if (!host_is_address(address)) {
                Resolution *resolution = resolution_of(link, endpoint);

                if (resolution && !first_address(resolution))
                        refresh(resolution);
                address = resolution ? first_address(resolution) : NULL;
        }
        text_set(ret->text, "%s", address ?: "");
        return address ? 0 : -EHOSTUNREACH;
}

bool resolver_move_on(Link *link, const Endpoint *endpoint, const Name *failed) {
        Resolution *resolution = host_is_address(endpoint->host) ? NULL : resolution_of(link, endpoint);
        if (!resolution || !first_address(resolution))
                return false;

        if (streq(first_address(resolution), failed->text))
                refresh(resolution);
        if (streq(first_address(resolution), failed->text) &&
            json_array_append(resolution->addresses, json_array_get(resolution->addresses, 0)) >= 0)
                json_array_remove(resolution->addresses, 0);
        return !streq(first_address(resolution), failed->text);
}
