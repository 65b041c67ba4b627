/* config.h: all that space-egress tells a gateway, parsed.
 *
 * A configuration is never changed, only replaced. It is reference-counted so that a request can keep the one
 * that it began under, and a secret thus stays masked while it is being rotated. */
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

/* A sandbox's own SOCKS5 proxy. */
typedef struct Socks {
        const json_t *json; /* NULL if there is none. */
        const char *host, *username, *password;
        uint16_t port;
        /* Without TLS the name is NULL. Without CAs the node's are trusted. */
        const char *server_name, *trusted_cas;
} Socks;

typedef struct Config {
        unsigned references;
        Rules rules;

        json_t *policy, *credentials; /* The bindings and the SOCKS proxy borrow from these. */
        Bindings bindings;
        Bindings *transforms; /* One for each of rules.transformed. */
        Needles needles;

        int64_t max_connections, bytes_per_second; /* The second is 0 without a limit. */
        Ip source;                                 /* With 0, the kernel chooses. */
        /* The node's HTTP proxy. Its port is 0 if there is none. */
        Proxy proxy;
        bool proxy_takes_names;
        Socks socks;

        /* A refusal of TLS that names no server is a reset, as on E2B. Its users take any answer from an
         * address for a sign that the address can be reached. */
        bool resets_nameless_tls;

        char *resolvers;    /* In the form that c-ares takes. */
        char *trusted_cas;  /* PEM, beside the system's. */
        char *intermediate; /* PEM: this sandbox's CA, with its key. */
} Config;

int config_new(const json_t *json, Config **ret);
Config *config_ref(Config *config);
void config_unref(Config *config);

/* These return the limits that hold under a configuration. The second is 0 if there is none. */
int64_t config_max_connections(const json_t *json);
int64_t config_bytes_per_second(const json_t *json);
