/* credentials.c: the routes for credentials. No route gives a secret back. */
#include "lib/service/network/credentials.h"

#include "api/native/network/handlers.h"
#include "api/native/page.h"
#include "lib/service/network/aws_secrets.h"

#define AWS "aws_secrets_manager"

static json_t *render_credential(const json_t *row) {
        json_t *credential = json_pack("{sO sO}", "credential_reference_id", field(row, "id"), "provider",
                                       field(field(row, "request"), "provider"));

        credential = json_merge(credential, credential_secret_status(row));
        return json_merge(credential,
                          json_pick(row, "name", "hosts", "rate_limit", "created_at", "updated_at"));
}

static CredentialFields parse_fields(const json_t *body) {
        return (CredentialFields) {
                .secret = field_text(body, "secret"),
                .hosts = field(body, "hosts"),
                .rate_limit = field(body, "rate_limit"),
        };
}

/* Checks that the body has the fields that its provider needs, and fills in the default provider. */
static int take_provider(json_t *body, Fault *fault) {
        bool is_aws = field_is(body, "provider", AWS);
        const char *needed = !is_aws ? "secret" : field(body, "request_id") ? "secret_arn" : "request_id";

        if (!field(body, needed))
                return fail_field(fault, FAULT_SHAPE, needed, "%s is required", needed);
        if (is_aws)
                return 0;
        if (field(body, "secret_arn"))
                return fail_field(fault, FAULT_SHAPE, "secret_arn", "secret_arn goes with the provider " AWS);
        return json_object_set_new(body, "provider", json_string("builtin")) < 0 ? -ENOMEM : 0;
}

int handle_create_credential(Call *call) {
        int r = take_provider(call->body, &call->caller.fault);
        if (r < 0)
                return r;

        /* The copy is shallow, so the request is stored with its hosts as the service has normalized them. */
        auto_json json_t *request = json_copy(call->body), *row = NULL;
        json_object_del(request, "secret");

        r = credential_create(&call->caller, &(NewCredential) { request, .fields = parse_fields(call->body) },
                              &row);
        return r < 0 ? r : call_reply(call, render_credential(row));
}

int handle_list_credentials(Call *call) {
        return page_serve(call, BY_ID, credentials_list, render_credential);
}

int handle_get_credential(Call *call) {
        auto_json json_t *row = NULL;

        int r = credential_load(&call->caller, &call->id, &row);
        return r < 0 ? r : call_reply(call, render_credential(row));
}

int handle_update_credential(Call *call) {
        CredentialFields fields = parse_fields(call->body);
        auto_json json_t *row = NULL;

        int r = credential_update(&call->caller, &call->id, &fields, &row);
        return r < 0 ? r : call_reply(call, render_credential(row));
}

int handle_delete_credential(Call *call) {
        Uuid sandbox;

        int r = credential_delete(&call->caller, &call->id, &sandbox);
        if (r == -EBUSY)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "the policy of sbx_%s uses this credential; change that first", sandbox.text);
        if (r < 0)
                return r;

        http_respond_empty(call->http);
        return 0;
}
