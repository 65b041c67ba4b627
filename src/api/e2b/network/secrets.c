/* secrets.c: the E2B routes for secrets. A secret is a credential that has a name. */
#include "api/e2b/network/handlers.h"
#include "lib/service/network/credentials.h"
#include "lib/service/network/placeholders.h"

#define ID_PREFIX "sec_"

static json_t *render_without_placeholder(const json_t *row) {
        Uuid id = uuid_compact(field_text(row, "id"));

        /* clang-format off */
        return json_pack("{ss+ sO sO sO sO sO sO sb}",
                "secretID", ID_PREFIX, id.text,
                "name", field(row, "name"),
                "currentVersion", field(row, "version"),
                "metadata", field(row, "metadata"),
                "hosts", field(row, "hosts"),
                "createdAt", field(row, "created_at"),
                "updatedAt", field(row, "updated_at"),
                "randomizedPlaceholder", field(row, "placeholder") != NULL);
        /* clang-format on */
}

static json_t *render_secret(const Call *call, const json_t *row) {
        return json_merge(render_without_placeholder(row),
                          json_pack("{so}", "placeholder", placeholder_of(&call->caller, row)));
}

/* The path has a secret's name or its ID. */
static int load_secret(Call *call, json_t **row, Uuid *ret_id) {
        int r = credential_find_named(&call->caller, call->name, startswith(call->name, ID_PREFIX), row);
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such secret");
        return r < 0 ? r : uuid_parse(field_text(*row, "id"), ret_id);
}

int e2b_get_secret(Call *call) {
        bool hides_placeholder = STR_IN_SET(http_query(call->http, "includePlaceholder"), "false", "False");
        auto_json json_t *row = NULL;
        Uuid id;

        int r = load_secret(call, &row, &id);
        if (r < 0)
                return r;
        return e2b_reply(call,
                         hides_placeholder ? render_without_placeholder(row) : render_secret(call, row));
}

int e2b_list_secrets(Call *call) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = e2b_page_begin(call, &request);
        if (r >= 0)
                r = credentials_list_named(&call->caller, &request, &page);
        return r < 0 ? r : e2b_page_reply_rows(call, &page, render_secret);
}

static CredentialFields parse_fields(const json_t *body) {
        return (CredentialFields) {
                .secret = field_text(body, "value"),
                .hosts = field(body, "hosts"),
                .metadata = field(body, "metadata"),
        };
}

int e2b_create_secret(Call *call) {
        char *name = FORMAT("%s", field_text(call->body, "name"));
        Fault *fault = &call->caller.fault;

        /* Such a name could be taken for an ID, or for a random placeholder. */
        text_to_lower(name);
        if (startswith(name, ID_PREFIX) || startswith(name, RANDOM_PLACEHOLDER_MARK))
                return fail(fault, FAULT_INVALID,
                            "a secret's name cannot begin with " ID_PREFIX " or " RANDOM_PLACEHOLDER_MARK);

        auto_json json_t *request = json_pack("{ss ss}", "provider", "builtin", "name", name), *row = NULL;
        NewCredential secret = {
                .request = request,
                .fields = parse_fields(call->body),
                .has_random_placeholder = field_bool(call->body, "randomizedPlaceholder"),
        };

        int r = request ? credential_create(&call->caller, &secret, &row) : -ENOMEM;
        if (r == FAULTED && (fault->kind == FAULT_CONFLICT || fault->kind == FAULT_PRECONDITION))
                return fail(fault, FAULT_CONFLICT, "there is a secret \"%s\" already, or there are %d", name,
                            CREDENTIALS_MAX);
        return r < 0 ? r : e2b_reply(call, render_secret(call, row));
}

int e2b_update_secret(Call *call) {
        CredentialFields fields = parse_fields(call->body);
        auto_json json_t *row = NULL;
        Uuid id;

        int r = load_secret(call, &row, &id);
        if (r >= 0)
                r = credential_update(&call->caller, &id, &fields, &row);
        return r < 0 ? r : e2b_reply(call, render_without_placeholder(row));
}

/* In E2B a secret can be deleted while a sandbox's rules name it. */
int e2b_delete_secret(Call *call) {
        auto_json json_t *row = NULL;
        Uuid id;

        int r = load_secret(call, &row, &id);
        if (r >= 0)
                r = credential_revoke(&call->caller, &id);
        return r < 0 ? r : e2b_reply_empty(call);
}
