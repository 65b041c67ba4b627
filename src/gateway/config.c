/* config.c: see config.h. */
#include "gateway/config.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/egress/link.h"

#define CONNECTIONS_DEFAULT 2048
#define HTTPS_PORT 443

static int compose_value(Config *config, const json_t *json, const char *secret, char **ret) {
        const char *user = field_text(json, "basic_username");
        const char *template = field_text_or(json, "value_template", SECRET_PLACEHOLDER);
        const char *place = strstr(template, SECRET_PLACEHOLDER);
        auto_buffer Buffer login = {}, value = {};

        int r = place ? needles_add(&config->needles, secret) : -EINVAL;
        if (r < 0)
                return r;

        if (user) {
                if (buffer_printf(&login, "%s:%s", user, secret) < 0 || buffer_printf(&value, "Basic ") < 0 ||
                    base64_encode(buffer_data(&login), login.size, &value) < 0 ||
                    buffer_append(&value, "", 1) < 0)
                        return -ENOMEM;
                r = needles_add(&config->needles, startswith(buffer_data(&value), "Basic "));
        } else
                r = buffer_printf(&value, "%.*s%s%s", (int) (place - template), template, secret,
                                  place + strlen(SECRET_PLACEHOLDER));
        if (r < 0)
                return r;

        *ret = strdup(buffer_data(&value));
        return *ret ? 0 : -ENOMEM;
}

static int add_binding(Config *config, json_t *rule, const json_t *json, const json_t *credentials) {
        Binding *bindings = reallocarray(config->bindings, config->n_bindings + 1, sizeof(Binding));
        if (!bindings)
                return -ENOMEM;

        config->bindings = bindings;
        Binding *binding = &bindings[config->n_bindings++];
        *binding = (Binding) {
                .rule = json_incref(rule),
                .host = field_text(field(rule, "destination"), "exact_host"),
                .port = (uint16_t) field_int_or(field(rule, "destination"), "port", HTTPS_PORT),
                .header = field_text(json, "header_name"),
        };
        if (!binding->header ||
            uuid_parse(field_text(json, "credential_reference_id"), &binding->credential) < 0)
                return -EINVAL;

        const json_t *credential = field(credentials, binding->credential.text);
        const char *secret = field_text_or(credential, "secret", "");
        binding->is_limited = field_bool(credential, "is_limited");
        return secret[0] ? compose_value(config, json, secret, &binding->value) : 0;
}

/* The least of the operator's two and the tenant's. The fallback stands in for the operator's. */
static int64_t limit_of(const json_t *json, const char *name, int64_t fallback) {
        int64_t of_node = field_int_or(field(field(json, "node"), "limits"), name, INT64_MAX);
        int64_t least =
                MIN(of_node, field_int_or(field(field(json, "organization"), "limits"), name, INT64_MAX));

        least = MIN(least == INT64_MAX ? fallback : least,
                    field_int_or(field(field(json, "policy"), "limits"), name, INT64_MAX));
        return least == INT64_MAX ? 0 : least;
}

DEFINE_CLEANUP(Config *, config_unref)

int config_new(const json_t *json, Config **ret) {
        const json_t *node = field(json, "node"), *organization = field(json, "organization"),
                     *proxy = field(node, "proxy");
        auto_cleanup(config_unrefp) Config *config = calloc(1, sizeof(Config));
        if (!config)
                return -ENOMEM;

        config->references = 1;
        config->max_connections = limit_of(json, "max_connections", CONNECTIONS_DEFAULT);
        config->bytes_per_second = limit_of(json, "bytes_per_second", INT64_MAX);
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

        int r = rules_parse(json, &config->rules);
        for_each_item(rule, field(field(json, "policy"), "network_credential_rules"))
                for_each_item(binding, field(rule, "credential_header_bindings"))
                        if (r >= 0)
                                r = add_binding(config, rule, binding, field(json, "credentials"));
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

        for (size_t i = 0; i < config->n_bindings; i++) {
                json_decref(config->bindings[i].rule);
                free(config->bindings[i].value);
        }
        rules_done(&config->rules);
        needles_done(&config->needles);
        free(config->bindings);
        free(config->resolvers);
        free(config->trusted_cas);
        free(config->intermediate);
        free(config);
}
