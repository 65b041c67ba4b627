/* config.h: all that space-egress tells a gateway. It is replaced whole. A request keeps the one that it
 * began under, so that a secret stays masked while it is being rotated. */
#pragma once

#include "gateway/mask.h"
#include "gateway/rules.h"
#include "lib/base/uuid.h"
#include "lib/egress/http.h"

/* One header of one credential rule. */
typedef struct Binding {
        json_t *rule;
        const char *host, *header;
        uint16_t port;
        Uuid credential;
        bool is_limited;
        char *value; /* NULL if the credential has no secret. */
} Binding;

typedef struct Config {
        unsigned references;
        Rules rules;

        Binding *bindings;
        size_t n_bindings;
        Needles needles;

        int64_t max_connections, bytes_per_second; /* The second is 0 without a limit. */
        Ip source;                                 /* 0: the kernel chooses. */
        Proxy proxy;                               /* Its port is 0 if there is none. */
        bool proxy_takes_names;

        char *resolvers;    /* As c-ares takes them. */
        char *trusted_cas;  /* PEM, beside the system's. */
        char *intermediate; /* PEM: this sandbox's CA, with its key. */
} Config;

int config_new(const json_t *json, Config **ret);
Config *config_ref(Config *config);
void config_unref(Config *config);
