/* config.c: reads a sandbox's network policy with all that it refers to, and opens the secrets in it. */
#include "egress/config.h"

#include <ares.h>

#include "lib/base/log.h"
#include "lib/egress/seal.h"
#include "lib/model/egress_config.h"

static json_t *node_resolvers(void) {
        json_t *list = json_array();
        ares_channel_t *channel;

        if (ares_init_options(&channel, NULL, 0) != ARES_SUCCESS)
                return list;

        char *servers = ares_get_servers_csv(channel);
        json_array_append_new(list, json_string(servers));
        ares_free_string(servers);
        ares_destroy(channel);
        return list;
}

static void open_secret(const Egress *egress, const json_t *credential, Buffer *out) {
        const char *id = field_text(credential, "id"),
                   *organization = field_text(credential, "organization_id");
        const char *own = field_text(credential, "sealed_secret"),
                   *fetched = field_text(credential, "sealed_fetched");

        if (own && secret_open(egress->sealing_key, organization, id, own, out) < 0)
                log_warning("The secret of the credential %s was not sealed for this node; set it again", id);
        if (fetched &&
            fetched_secret_open(egress->sealing_key, organization,
                                field_text(field(credential, "request"), "secret_arn"), fetched, out) < 0)
                log_warning(
                        "The secret of the credential %s was not sealed for this node; its next refresh mends that",
                        id);
}

static json_t *open_credentials(const Egress *egress, const json_t *row) {
        json_t *opened = json_object();

        for_each_item(credential, field(row, "credentials")) {
                auto_buffer Buffer secret = {};

                open_secret(egress, credential, &secret);
                json_object_set_new(opened, field_text(credential, "id"),
                                    json_pack("{ss% sb sO*}", "secret", buffer_data(&secret), secret.size,
                                              "is_limited", field(credential, "rate_limit") != NULL, "hosts",
                                              field_bool(credential, "hosts_were_given")
                                                      ? field(credential, "hosts")
                                                      : NULL));
        }
        return opened;
}

static int open_proxy_password(const Egress *egress, const json_t *row) {
        json_t *proxy = field(field(row, "policy"), "socks_proxy");
        auto_buffer Buffer password = {};

        if (!field(proxy, "sealed_password"))
                return 0;
        if (secret_open(egress->sealing_key, field_text(row, "organization_id"),
                        PROXY_OWNER(field_text_or(proxy, "host", ""), field_int(proxy, "port")),
                        field_text(proxy, "sealed_password"), &password) < 0)
                log_warning("The password of a sandbox's proxy was not sealed for this node; set it again");

        /* The sealed form is left out, since sealing the same password again gives other bytes, and the
         * gateway would take those for a new proxy. */
        json_object_del(proxy, "sealed_password");
        return json_object_set_new(proxy, "password", json_stringn(buffer_data(&password), password.size)) < 0
                       ? -ENOMEM
                       : 0;
}

/* Undoes e2b_rules_seal(). */
static int open_literals(const Egress *egress, const json_t *row) {
        json_t *policy = field(row, "policy");

        int r = field_open_with(egress->sealing_key, SECRET_LITERALS, field_text(row, "organization_id"),
                                policy, "literals");
        if (r < 0)
                return log_errno(r,
                                 "The header values of a sandbox's rules cannot be opened; set them again");

        for_each_item(transform, field(policy, "header_transforms"))
                for_each_item(header, field(transform, "headers"))
                        for_each_item(part, field(header, "parts"))
                                if (field(part, "literal") &&
                                    json_object_set(part, "text",
                                                    json_array_get(field(policy, "literals"),
                                                                   (size_t) field_int(part, "literal"))) < 0)
                                        return -EBADMSG;
        json_object_del(policy, "literals");
        return 0;
}

/* If the login cannot be opened, the URL keeps its hidden login, which the proxy then refuses. */
static void open_node_proxy(const Egress *egress, const json_t *row) {
        if (field_open_with(egress->sealing_key, SECRET_PROXY, OWNED_BY_OPERATOR,
                            field(field(row, "node"), "proxy"), "url") < 0)
                log_warning("The login of the node's proxy was not sealed for this node; set it again");
}

int config_load(const Egress *egress, const char *sandbox, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = egress_config_load(egress->db, sandbox, &row);
        if (r >= 0)
                r = open_proxy_password(egress, row);
        if (r >= 0)
                r = open_literals(egress, row);
        if (r < 0)
                return r;

        open_node_proxy(egress, row);
        *ret = json_merge(json_pick(row, "organization_id", "policy", "node", "organization", "ceilings",
                                    "profiles", "resets_nameless_tls", "cluster"),
                          json_pack("{so so}", "credentials", open_credentials(egress, row), "resolvers",
                                    node_resolvers()));
        return *ret ? 0 : -ENOMEM;
}
