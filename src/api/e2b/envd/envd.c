/* envd.c: authenticates requests to envd by a token or a signed URL, and words their failures as the SDKs
 * expect. */
#include "api/e2b/envd/envd.h"

#include <limits.h>

#include "api/e2b/connect.h"
#include "api/e2b/handlers.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/guest_call.h"

#define SIGNATURE_PREFIX "v1_"
#define SIGNATURE_DIGITS 43 /* SHA-256 in base64, without padding. */

static int sandbox_is_gone(Call *call) {
        return fail(&call->caller.fault, FAULT_UPSTREAM, "the sandbox was not found");
}

/* A URL's signature is the SHA-256 of "<path>:<read or write>:<user>:<token>", and ":<expiry>" if it has one.
 */
typedef struct Signature {
        const char *path, *operation, *user, *expiry;
        Digest digest;
} Signature;

static bool has_signed(const char *token, const void *userdata) {
        const Signature *signature = userdata;
        auto_buffer Buffer text = {};

        return buffer_printf(&text, "%s:%s:%s:%s%s%s", signature->path, signature->operation, signature->user,
                             token, signature->expiry ? ":" : "", signature->expiry ?: "") >= 0 &&
               secret_equal(sha256_hex(buffer_data(&text), text.size).text, signature->digest.text);
}

static bool parse_signature(const char *text, Digest *ret) {
        const char *digits = startswith(text, SIGNATURE_PREFIX);
        auto_buffer Buffer bytes = {};

        if (!text_is_made_of(digits, LETTERS DIGITS "+/ ", SIGNATURE_DIGITS, SIGNATURE_DIGITS))
                return false;

        /* A plus that the client has not escaped arrives as a space. */
        char *padded = FORMAT("%s=", digits);
        for (char *space = padded; (space = strchr(space, ' '));)
                *space = '+';
        return base64_decode(padded, strlen(padded), &bytes) >= 0 &&
               hex_encode(buffer_data(&bytes), bytes.size, ret->text);
}

/* A signed URL names no sandbox, so its signature is tried against every token. What is cheap to check is
 * checked before that. */
static int find_by_signature(Call *call, const char *given, json_t **token) {
        Signature signature = { .path = http_query(call->http, "path") ?: "",
                                .operation = streq(call->route->method, "GET") ? "read" : "write",
                                .user = http_query(call->http, "username") ?: "",
                                .expiry = http_query(call->http, "signature_expiration") };
        Fault *fault = &call->caller.fault;
        int64_t expires = INT64_MAX;

        int r = e2b_query_number(call, "signature_expiration", 0, INT64_MAX, &expires);
        if (r < 0)
                return r;
        if (expires < wall_clock() / SEC)
                return fail(fault, FAULT_UNAUTHORIZED, "signature is already expired");
        if (strlen(signature.path) >= PATH_MAX || strlen(signature.user) >= sizeof(BasicUser))
                return fail(fault, FAULT_INVALID, "the path or the user's name is too long");

        /* An address that has failed too often still gets the newest tokens tried, since honest clients may
         * share it. */
        int allowance = call->address ? 0 : request_begin_attempt(&call->caller, call->http, "signatures");
        if (parse_signature(given, &signature.digest))
                r = token_find_signer(&call->caller, call->address ? call->address->sandbox.text : NULL,
                                      allowance >= 0, has_signed, &signature, token);
        if (r == 0)
                return allowance < 0 ? allowance
                                     : fail(fault, FAULT_UNAUTHORIZED,
                                            "the signature is wrong, or its token or its sandbox is gone");
        if (r > 0 && allowance < 0)
                *fault = (Fault) {};
        else if (r > 0 && !call->address)
                request_attempt_succeeded(call->http, "signatures");
        return r;
}

int envd_authenticate(Call *call) {
        const char *given = http_header(call->http, "x-access-token"),
                   *signature = http_query(call->http, "signature"),
                   *named = call->address ? call->address->sandbox.text : NULL;
        Caller *caller = &call->caller;
        auto_json json_t *token = NULL;

        int r = signature && !given && streq(call->route->path, "/files")
                        ? find_by_signature(call, signature, &token)
                        : token_find(caller->service, TOKEN_ACCESS, given, named, &token);
        if (r < 0)
                return r;
        if (!token && !named)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "send a current access token of the sandbox as X-Access-Token");

        Uuid id, organization;
        r = sandbox_find_organization(caller->service, token ? field_text(token, "subject") : named, &id,
                                      &organization);
        if (r <= 0)
                return r < 0 ? r : sandbox_is_gone(call);
        if (!token && call->route->handler != e2b_get_health)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "X-Access-Token is not a current access token of this sandbox");

        call->sandbox = id;
        caller->principal.organization = organization;
        return token ? token_admit(caller, token) : 0;
}

json_t *envd_user(const Call *call) {
        BasicUser user = {};

        if (call->route->framing != FRAMING_RAW &&
            (!call->address || call->address->routing != ROUTED_BY_LOGIN))
                user = request_basic_user(call->http);
        else if (http_query(call->http, "username"))
                text_make_printable(text_set(user.text, "%s", http_query(call->http, "username")));
        return user.text[0] ? json_string(user.text) : NULL;
}

json_t *envd_file_arguments(const Call *call, const char *path, json_t *rest) {
        return json_merge(json_pack("{ss so* sb}", "path", path, "user", envd_user(call), "privileged", true),
                          rest);
}

/* The SDKs tell a sandbox that is gone from a closed port by these words. */
static int refuse_as_not_running(Fault *fault, const char *state) {
        return fail(fault, FAULT_UPSTREAM, "the sandbox was not found running: it is %s", state);
}

void envd_finish(Call *call, int result) {
        Fault *fault = &call->caller.fault;
        const char *reason = fault_detail(fault, "reason");

        if (streq(reason, "unknown_user"))
                fault->kind = FAULT_UNAUTHORIZED;
        else if (streq(reason, "sandbox_not_running"))
                (void) refuse_as_not_running(fault, fault_detail(fault, "state"));
        else if (fault->kind == FAULT_NOT_FOUND && !reason && !fault_detail(fault, "resource"))
                (void) sandbox_is_gone(call);

        if (call->route->framing != FRAMING_JSON && call->route->framing != FRAMING_RAW)
                connect_finish(call, result);
        else if (!http_has_answered(call->http))
                e2b_reply_fault(call->http, fault, result);
}

/* It wakes nothing. A sandbox whose time is up counts as gone, though its end may take a moment. */
int e2b_get_health(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r < 0)
                return r;
        if (!sandbox_will_run(&sandbox))
                return refuse_by_destination(&call->caller, &sandbox);
        if (sandbox.ends_at <= wall_clock())
                return refuse_as_not_running(&call->caller.fault, "past its timeout");
        return e2b_reply_empty(call);
}

int e2b_get_environment(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        return r < 0 ? r : e2b_reply(call, json_incref(sandbox.env));
}
