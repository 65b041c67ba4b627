/* principal.c: turns an API key into the principal that it stands for. */
#include "lib/service/access/principal.h"

#include "lib/base/text.h"
#include "lib/model/api_key.h"
#include "lib/model/row.h"

typedef struct KeyRow {
        Uuid id, organization;
        const char *name, *role;
        json_t *scopes, *limits;
        bool has_expired, is_suspended, is_bounded, allows_public_ports;
} KeyRow;

static const Column key_columns[] = {
        COLUMN(KeyRow, id, "id"),
        COLUMN(KeyRow, organization, "organization_id"),
        COLUMN(KeyRow, name, "name"),
        COLUMN(KeyRow, role, "role"),
        COLUMN(KeyRow, scopes, "scopes", NULLABLE),
        COLUMN(KeyRow, limits, "limits"),
        COLUMN(KeyRow, has_expired, "has_expired", NULLABLE),
        COLUMN(KeyRow, is_suspended, "is_suspended", NULLABLE),
        COLUMN(KeyRow, is_bounded, "is_bounded"),
        COLUMN(KeyRow, allows_public_ports, "allows_public_ports"),
        {},
};

static Rate request_rate(const json_t *limits) {
        int64_t per_second = field_int(limits, "requests_per_second");

        if (per_second <= 0)
                return (Rate) {};
        return (Rate) { .interval = SEC / per_second,
                        .burst = field_int_or(limits, "request_burst", per_second) };
}

int refuse_suspended(Fault *fault) {
        fault_set(fault, FAULT_FORBIDDEN, "the organization is suspended; ask the operator");
        fault_add_detail(fault, "reason", "organization_suspended");
        return FAULTED;
}

int principal_decode(const json_t *row, Principal *ret, Fault *fault) {
        KeyRow key;

        int r = row_decode(row, "api_keys", key_columns, &key);
        if (r < 0)
                return r;
        if (key.has_expired)
                return fail(fault, FAULT_UNAUTHORIZED, "the API key or the sign-in has expired");
        if (key.is_suspended)
                return refuse_suspended(fault);

        *ret = (Principal) {
                .organization = key.organization,
                .key = key.id,
                .scopes = scopes_parse(key.scopes),
                .rate = request_rate(key.limits),
                .is_admin = streq(key.role, "admin"),
                .is_bounded = key.is_bounded,
                .keeps_ports_private = !key.allows_public_ports,
        };
        text_set(ret->key_name, "%s", key.name);
        (void) uuid_parse(field_text(row, "root_key_id"), &ret->root_key);
        return 0;
}

void principal_take_key(Principal *principal, const json_t *row) {
        (void) uuid_parse(field_text(row, "key_id"), &principal->key);
        (void) uuid_parse(field_text(row, "root_key_id"), &principal->root_key);
}

int principal_of_key(Db *db, const char *key, Principal *ret, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = key_find(db, key, &row);
        if (r == 0)
                return fail(fault, FAULT_UNAUTHORIZED, "the API key is unknown or revoked");
        return r < 0 ? r : principal_decode(row, ret, fault);
}
