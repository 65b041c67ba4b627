/* config.h: all that space-egress tells a gateway. It is replaced whole. A request keeps the one that it
 * began under, so that a secret stays masked while it is being rotated. */
#pragma once

#include "lib/base/uuid.h"
#include "lib/egress/http.h"
#include "lib/netpolicy/mask.h"
#include "lib/netpolicy/rules.h"

typedef struct Credential {
        Uuid id;
        bool is_limited, has_secret;
        const json_t *hosts; /* NULL if every host that the policy binds it to is known to be among them. */
} Credential;

/* One header of a credential rule, or of a transform. */
typedef struct Binding {
        const json_t *rule;
        const char *header;
        const char *only_if; /* If not NULL, the SHA-256 of the value that the guest must send. */
        char *value;
        Credential *credentials; /* Those that the value is made of. */
        size_t n_credentials;
} Binding;

typedef struct Bindings {
        Binding *items;
        size_t count;
} Bindings;

/* A sandbox's own proxy. */
typedef struct Socks {
        const json_t *json; /* NULL if there is none. */
        const char *host, *username, *password;
        uint16_t port;
        const char *server_name, *trusted_cas; /* The name is NULL without TLS, and the CAs for the node's. */
} Socks;

typedef struct Config {
        unsigned references;
        Rules rules;

        json_t *policy, *credentials; /* What the bindings and the sandbox's proxy borrow from. */
        Bindings bindings;
        Bindings *transforms; /* One for each of rules.transformed. */
        Needles needles;

        int64_t max_connections, bytes_per_second; /* The second is 0 without a limit. */
        Ip source;                                 /* 0: the kernel chooses. */
        Proxy proxy;                               /* Its port is 0 if there is none. */
        bool proxy_takes_names;
        Socks socks;

        char *resolvers;    /* As c-ares takes them. */
        char *trusted_cas;  /* PEM, beside the system's. */
        char *intermediate; /* PEM: this sandbox's CA, with its key. */
} Config;

int config_new(const json_t *json, Config **ret);
Config *config_ref(Config *config);
void config_unref(Config *config);
