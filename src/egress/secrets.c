/* secrets.c: the methods that give out the public key and derived keys, and that open sealed values. */
#include "egress/secrets.h"

#include "lib/base/uuid.h"

int method_get_sealing_key(void *egress, const json_t *, IpcReply *reply, Fault *) {
        auto_buffer Buffer key = {};

        int r = sealing_key_export(((const Egress *) egress)->sealing_key, &key);
        reply->body = json_pack("{ss}", "public_key", buffer_data(&key));
        return r;
}

static int reply_with_derived_key(const Egress *egress, const char *label, IpcReply *reply) {
        uint8_t key[DERIVED_KEY_SIZE];
        char hex[2 * sizeof(key) + 1];

        int r = sealing_key_derive(egress->sealing_key, label, key);
        if (r >= 0)
                reply->body = json_pack("{ss}", "key", hex_encode(key, sizeof(key), hex));
        return r;
}

int method_get_token_key(void *egress, const json_t *, IpcReply *reply, Fault *) {
        return reply_with_derived_key(egress, "space tokens 1", reply);
}

int method_get_cache_salt(void *egress, const json_t *, IpcReply *reply, Fault *) {
        return reply_with_derived_key(egress, "space build cache 1", reply);
}

/* This lets space-api recognize a request that is sent twice, without storing a hash of its secret that
 * guesses could be tested against. The organization must be an ID, or the caller could test guesses at the
 * other kinds of secret. */
int method_compare_secrets(void *egress, const json_t *parameters, IpcReply *reply, Fault *) {
        auto_buffer Buffer a = {}, b = {};
        Buffer *secrets[] = { &a, &b };
        Uuid organization;

        if (uuid_parse(field_text(parameters, "organization"), &organization) < 0)
                return -EINVAL;

        for (size_t i = 0; i < ELEMENTSOF(secrets); i++)
                (void) secret_open(((const Egress *) egress)->sealing_key, organization.text,
                                   field_text_or(parameters, "credential", ""),
                                   json_string_value(json_array_get(field(parameters, "sealed"), i)),
                                   secrets[i]);

        reply->body = json_pack("{sb}", "equal",
                                a.size > 0 && b.size > 0 && secret_equal(buffer_data(&a), buffer_data(&b)));
        return 0;
}

static int open_kind(const Egress *egress, SecretKind kind, const json_t *parameters, IpcReply *reply,
                     Fault *fault) {
        auto_buffer Buffer text = {};

        int r = secret_open(egress->sealing_key, secret_kind_name(kind),
                            field_text_or(parameters, "owner", ""), field_text(parameters, "sealed"), &text);
        if (r == -EBADMSG)
                return fail(fault, FAULT_RUNTIME,
                            "a stored secret was not sealed for this node; set it again");
        if (r >= 0)
                reply->body = json_pack("{ss}", "text", buffer_data(&text));
        return r;
}

int method_open_shown(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault) {
        return open_kind(egress, SECRET_SHOWN, parameters, reply, fault);
}

int method_open_webhook(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault) {
        return open_kind(egress, SECRET_WEBHOOK, parameters, reply, fault);
}

int method_open_proxy(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault) {
        return open_kind(egress, SECRET_PROXY, parameters, reply, fault);
}

int method_open_login(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault) {
        return open_kind(egress, SECRET_LOGIN, parameters, reply, fault);
}

int method_open_store(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault) {
        return open_kind(egress, SECRET_STORE, parameters, reply, fault);
}
