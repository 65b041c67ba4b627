/* sealed.c: sealing fields for the database, and asking space-egress to open them. */
#include "lib/egress/sealed.h"

#include "lib/ipc/ipc.h"

#define EGRESS_TIMEOUT MINUTE

int sealer_load(Db *db, Sealer *ret, Fault *fault) {
        *ret = (Sealer) {};

        int r = db_exec(db, SQL("SELECT WHERE NOT keeps_clear_secrets()"));
        return r <= 0 ? r : sealer_load_key(ret, fault);
}

int sealer_load_key(Sealer *ret, Fault *fault) {
        auto_reply IpcReply reply = {};

        if (ipc_call(EGRESS_ADDRESS, EGRESS_METHOD("GetSealingKey"), json_object(), after(EGRESS_TIMEOUT),
                     &reply, fault) < 0)
                return FAULTED;

        text_set(ret->public_key, "%s", field_text_or(reply.body, "public_key", ""));
        return ret->public_key[0] ? 0 : -EPROTO;
}

int field_seal(const Sealer *sealer, SecretKind kind, const char *owner, json_t *object, const char *name) {
        auto_buffer Buffer sealed = {};

        if (!sealer->public_key[0] || !field(object, name))
                return 0;

        auto_free char *text = json_dumps(field(object, name), JSON_COMPACT | JSON_ENCODE_ANY);
        int r = text ? secret_seal(sealer->public_key, secret_kind_name(kind), owner, text, &sealed)
                     : -ENOMEM;
        if (r < 0)
                return r;
        if (json_object_set_new(object, FORMAT("sealed_%s", name), json_string(buffer_data(&sealed))) < 0)
                return -ENOMEM;

        json_object_del(object, name);
        return 0;
}

int field_open(SecretKind kind, const char *owner, json_t *object, const char *name, Fault *fault) {
        const char *sealed = field_text(object, FORMAT("sealed_%s", name));
        auto_reply IpcReply reply = {};

        if (!sealed)
                return 0;
        if (ipc_call(EGRESS_ADDRESS, FORMAT(EGRESS_METHOD("Open%s"), secret_kind_name(kind)),
                     json_pack("{ss ss}", "owner", owner, "sealed", sealed), after(EGRESS_TIMEOUT), &reply,
                     fault) < 0)
                return FAULTED;
        return field_restore(object, name, field_text_or(reply.body, "text", ""));
}

static int move_literals(const json_t *header, json_t *literals) {
        for_each_item(part, field(header, "parts")) {
                if (!field(part, "text"))
                        continue;
                if (json_object_set_new(part, "literal",
                                        json_integer((json_int_t) json_array_size(literals))) < 0 ||
                    json_array_append(literals, field(part, "text")) < 0)
                        return -ENOMEM;
                json_object_del(part, "text");
        }
        return 0;
}

/* A policy may have thousands of literals, so they are sealed together. */
int e2b_rules_seal(const Sealer *sealer, const char *organization, json_t *sandbox) {
        json_t *policy = field(sandbox, "network_policy"), *options = field(sandbox, "e2b_network");
        auto_json json_t *literals = json_array();
        int r = 0;

        if (!sealer->public_key[0])
                return 0;

        for_each_item(transform, field(policy, "header_transforms"))
                for_each_item(header, field(transform, "headers"))
                        r = r < 0 ? r : move_literals(header, literals);
        if (r >= 0 && json_array_size(literals) > 0)
                r = json_object_set(policy, "literals", literals) < 0
                            ? -ENOMEM
                            : field_seal(sealer, SECRET_LITERALS, organization, policy, "literals");
        if (r >= 0 && json_object_size(field(options, "rules")) > 0)
                r = field_seal(sealer, SECRET_SHOWN, organization, options, "rules");
        return r;
}

int recipe_seal(const Sealer *sealer, const char *organization, json_t *recipe) {
        int r = field_seal(sealer, SECRET_LOGIN, organization, field(recipe, "login"), "password");

        return r < 0 ? r : field_seal(sealer, SECRET_LOGIN, organization, recipe, "secrets");
}

int webhook_seal(const Sealer *sealer, const char *organization, json_t *webhook) {
        int r = field_seal(sealer, SECRET_SHOWN, organization, webhook, "url");

        return r < 0 ? r : field_seal(sealer, SECRET_WEBHOOK, organization, webhook, "secret");
}

json_t *proxy_url_hide_login(const char *url) {
        const char *at = strrchr(url, '@');

        return at ? json_sprintf("http://" HIDDEN_LOGIN "%s", at) : json_string(url);
}

int proxy_url_seal(const Sealer *sealer, json_t *proxy) {
        const char *url = field_text_or(proxy, "url", "");

        if (!sealer->public_key[0] || !strchr(url, '@') || field(proxy, "sealed_url"))
                return 0;

        auto_json json_t *shown = proxy_url_hide_login(url);
        int r = field_seal(sealer, SECRET_PROXY, OWNED_BY_OPERATOR, proxy, "url");
        return r >= 0 && json_object_set(proxy, "url", shown) < 0 ? -ENOMEM : r;
}
