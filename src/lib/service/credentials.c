/* credentials.c: see credentials.h. */
#include "lib/service/credentials.h"

#include "lib/egress/seal.h"

static int seal(Caller *caller, const char *owner, const char *secret, Buffer *out) {
        auto_reply IpcReply reply = {};

        int r = egress_call(caller, EGRESS_METHOD("GetSealingKey"), json_object(), &reply);
        return r < 0 ? r
                     : secret_seal(field_text(reply.body, "public_key"), caller->organization.text, owner,
                                   secret, out);
}

int credential_seal(Caller *caller, const char *id, const char *secret, Buffer *out) {
        if (!secret)
                return 0;
        for (const char *p = secret; *p; p++)
                if (*p < ' ' || *p > '~' || (*p == ' ' && (p == secret || !p[1])))
                        return fail_field(
                                &caller->fault, FAULT_INVALID, "secret",
                                "a secret must be printable ASCII, with no line end and no space at either end");
        return seal(caller, id, secret, out);
}

int proxy_password_seal(Caller *caller, const char *host, uint16_t port, const char *password, Buffer *out) {
        return seal(caller, PROXY_OWNER(host, port), password, out);
}
