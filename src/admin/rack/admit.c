/* admit.c: makes join tokens, and hands the rack's keys to a node that shows one. A token works only at the
 * node that made it, which keeps its hash. It also holds the start of the hash of that node's TLS key, by
 * which the joining node knows whom it talks to. */
#include "admin/rack/rack.h"
#include "lib/base/encoding.h"
#include "lib/base/uuid.h"
#include "lib/node/certificate.h"
#include "lib/settings/values.h"

#define LIFETIME_DEFAULT HOUR
#define LIFETIME_MAX DAY

/* Returns the tokens that have not expired, by hash. Each has ends_at, uses, and the nodes that it has let
 * in. */
static json_t *live_tokens(void) {
        json_t *tokens = json_load_file(JOIN_TOKENS_FILE, 0, NULL) ?: json_object(), *token;
        const char *hash;
        void *next;

        json_object_foreach_safe(tokens, next, hash, token)
                if (field_int(token, "ends_at") <= wall_clock())
                        json_object_del(tokens, hash);
        return tokens;
}

int method_create_join_token(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *member = member_load();
        usec_t lifetime = LIFETIME_DEFAULT;
        Secret secret = secret_new();
        Digest pin;

        if (field(parameters, "expires_in") &&
            (duration_parse(field_text(parameters, "expires_in"), &lifetime) < 0 || lifetime > LIFETIME_MAX))
                return fail_field(fault, FAULT_INVALID, "expires_in",
                                  "expires_in must be a duration such as 30m, of at most 24h");

        int r = member_require(fault);
        if (r >= 0)
                r = admin_lock(admin, fault);
        if (r >= 0)
                r = fault_explain(fault, certificate_pin_served(&pin), "read the node's certificate");
        if (r < 0)
                return r;

        const char *token = FORMAT("%.*s%.*s@%s", JOIN_SECRET_DIGITS, secret.text, JOIN_PIN_DIGITS, pin.text,
                                   field_text(member, "address"));
        Digest hash = sha256_hex(token, strlen(token));
        Timestamp end = timestamp_format(wall_clock() + lifetime);
        json_int_t uses = field_int_or(parameters, "uses", 1);
        auto_json json_t *tokens = live_tokens();

        json_object_set_new(tokens, hash.text,
                            json_pack("{sI sI s[]}", "ends_at", (json_int_t) wall_clock() + lifetime, "uses",
                                      uses, "nodes"));
        reply->body = json_pack("{ss ss sI}", "token", token, "expires_at", end.text, "uses", uses);
        return file_replace_json(JOIN_TOKENS_FILE, tokens);
}

static json_t *find_token(const json_t *tokens, const json_t *parameters) {
        const char *given = field_text_or(parameters, "token", "");
        Digest hash = sha256_hex(given, strlen(given));
        json_t *token = field(tokens, hash.text);

        return (int64_t) json_array_size(field(token, "nodes")) < field_int(token, "uses") ||
                               array_has_text(field(token, "nodes"), field_text(parameters, "node_id"))
                       ? token
                       : NULL;
}

/* Anyone can make this call, so a wrong token is refused before the wait for the lock. */
static int spend_token(Admin *admin, const json_t *parameters, Fault *fault) {
        auto_json json_t *before = live_tokens();

        int r = find_token(before, parameters) ? admin_lock(admin, fault) : 0;
        if (r < 0)
                return r;

        auto_json json_t *tokens = live_tokens();
        json_t *nodes = admin->lock >= 0 ? field(find_token(tokens, parameters), "nodes") : NULL;
        if (!nodes)
                return fail(fault, FAULT_UNAUTHORIZED,
                            "the join token is unknown, has expired, or is used up");
        if (!array_has_text(nodes, field_text(parameters, "node_id")))
                json_array_append(nodes, field(parameters, "node_id"));
        return file_replace_json(JOIN_TOKENS_FILE, tokens);
}

int method_admit_node(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *files = json_object(), *directory = NULL;

        int r = spend_token(admin, parameters, fault);
        if (r >= 0)
                r = run_sql(SERVER_RACK, "SELECT to_jsonb(rack_directory) FROM rack_directory", NULL,
                            &directory, fault);
        for (const SharedFile *file = shared_files; r >= 0 && file->name; file++) {
                auto_buffer Buffer text = {};

                r = fault_explain(fault, file_load(file->path, MIB, &text), "read the rack's keys");
                json_object_set_new(files, file->name, json_string(buffer_data(&text)));
        }
        if (r >= 0)
                reply->body = json_pack("{sO sO}", "files", files, "directory", directory);
        return r;
}
