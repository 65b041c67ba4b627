/* config.c: builds a Config from the settings of the node, the organization and the sandbox. */
#include "lib/netpolicy/config.h"

#include "lib/base/text.h"
#include "lib/netpolicy/bindings.h"

#define CONNECTIONS_DEFAULT 2048

/* Returns the least of the node's, the organization's and the sandbox's limits, or 0 for none. The fallback
 * applies if the operator has set neither of the first two. */
static int64_t limit_of(const json_t *json, const char *name, int64_t fallback) {
        int64_t of_node = field_int_or(field(field(json, "node"), "limits"), name, INT64_MAX);
        int64_t least =
                MIN(of_node, field_int_or(field(field(json, "organization"), "limits"), name, INT64_MAX));

        least = MIN(least == INT64_MAX ? fallback : least,
                    field_int_or(field(field(json, "policy"), "limits"), name, INT64_MAX));
        return least == INT64_MAX ? 0 : least;
}

int64_t config_max_connections(const json_t *json) {
        return limit_of(json, "max_connections", CONNECTIONS_DEFAULT);
}

int64_t config_bytes_per_second(const json_t *json) {
        return limit_of(json, "bytes_per_second", INT64_MAX);
}

static int take_socks(const json_t *json, Socks *ret) {
        *ret = (Socks) {
                .json = json,
                .host = field_text(json, "host"),
                .port = (uint16_t) field_int(json, "port"),
                .username = field_text(json, "username"),
                .password = field_text_or(json, "password", ""),
                .server_name = field_text(field(json, "tls"), "server_name"),
                .trusted_cas = field_text(field(json, "tls"), "trusted_cas"),
        };
        return json && (!ret->host || ret->port == 0) ? -EINVAL : 0;
}

DEFINE_CLEANUP(Config *, config_unref)

int config_new(const json_t *json, Config **ret) {
        const json_t *node = field(json, "node"), *organization = field(json, "organization"),
                     *proxy = field(node, "proxy");
        auto_cleanup(config_unrefp) Config *config = calloc(1, sizeof(Config));
        if (!config)
                return -ENOMEM;

        config->references = 1;
        config->max_connections = config_max_connections(json);
        config->resets_nameless_tls = field_bool(json, "resets_nameless_tls");
        config->bytes_per_second = config_bytes_per_second(json);
        config->proxy_takes_names = field_bool(proxy, "send_names");
        if ((proxy && !proxy_parse(field_text(proxy, "url"), &config->proxy)) ||
            (field(organization, "source_address") &&
             !ip_parse(field_text(organization, "source_address"), &config->source)))
                return -EINVAL;

        const json_t *resolvers = field(organization, "resolvers");
        if (json_array_size(resolvers) == 0)
                resolvers = field(json, "resolvers");
        config->resolvers = strdup(JOIN(resolvers, ","));
        config->intermediate = strdup(field_text_or(json, "intermediate", ""));
        if (!config->resolvers || !config->intermediate ||
            asprintf(&config->trusted_cas, "%s\n%s", field_text_or(node, "trusted_cas", ""),
                     field_text_or(organization, "trusted_cas", "")) < 0)
                return -ENOMEM;

        config->policy = json_incref(field(json, "policy"));
        config->credentials = json_incref(field(json, "credentials"));
        int r = rules_parse(json, &config->rules);
        if (r >= 0)
                r = bindings_parse(config, config->credentials);
        if (r >= 0)
                r = take_socks(field(config->policy, "socks_proxy"), &config->socks);
        if (r >= 0)
                *ret = TAKE_PTR(config);
        return r;
}

Config *config_ref(Config *config) {
        config->references++;
        return config;
}

void config_unref(Config *config) {
        if (!config || --config->references > 0)
                return;

        bindings_done(config);
        rules_done(&config->rules);
        needles_done(&config->needles);
        json_decref(config->policy);
        json_decref(config->credentials);
        free(config->resolvers);
        free(config->trusted_cas);
        free(config->intermediate);
        free(config);
}
