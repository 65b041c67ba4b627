/* organizations.c: creates, changes and lists organizations, and sets their limits. */
#include "lib/service/account/organizations.h"

#include "lib/aws/arn.h"
#include "lib/service/access/rate.h"
#include "lib/service/network/egress.h"

#define LIMITS_AND_USE " limits, organization_use(id, NULL) AS used "

static int fetch_one(Caller *caller, json_t **row, const Query *query) {
        int r = db_row(caller->service->db, row, query);

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such organization") : MIN(r, 0);
}

static int refuse_taken_name(Caller *caller, const char *name) {
        return fail_field(&caller->fault, FAULT_CONFLICT, "name", "there is an organization \"%s\" already",
                          name);
}

static int check_secret_arns(const json_t *patterns, Fault *fault) {
        for_each_text(pattern, patterns) {
                const char *flaw = secret_arn_check_pattern(pattern);

                if (flaw)
                        return fail_field(fault, FAULT_INVALID, "secret_arns", "the pattern \"%.200s\" %s",
                                          pattern, flaw);
        }
        return 0;
}

int organization_create(Caller *caller, const OrganizationFields *fields, json_t **row) {
        Uuid id = uuid_new();

        int r = check_secret_arns(fields->secret_arns, &caller->fault);
        if (r < 0)
                return r;

        /* A conflict with a row of the same ID means that the statement was sent twice, and gives that row.
         */
        r = db_row(
                caller->service->db, row,
                SQL("INSERT INTO organizations (id, name, secret_arns) VALUES ($1, $2, coalesce($3, jsonb '[]')) "
                    "ON CONFLICT (name) DO UPDATE SET name = $2 WHERE organizations.id = $1 RETURNING *",
                    id.text, fields->name, fields->secret_arns));
        return r == 0 ? refuse_taken_name(caller, fields->name) : MIN(r, 0);
}

int organization_load(Caller *caller, const Uuid *id, json_t **row) {
        return fetch_one(caller, row, SQL("SELECT * FROM organizations WHERE id = $1", id->text));
}

int organization_update(Caller *caller, const Uuid *id, const OrganizationFields *fields, json_t **row) {
        const char *name = fields->name;

        int r = check_secret_arns(fields->secret_arns, &caller->fault);
        if (r >= 0)
                r = organization_load(caller, id, row);
        if (r < 0)
                return r;
        if (field(*row, "suspended_at") && streq(name, RECOVERY_ORGANIZATION))
                return fail_field(
                        &caller->fault, FAULT_PRECONDITION, "name",
                        "a suspended organization cannot be called \"%s\", since 'space-setup admin-key' "
                        "makes its keys there",
                        name);

        r = db_row(
                caller->service->db, row,
                SQL("UPDATE organizations SET name = coalesce($2, name), secret_arns = coalesce($3, secret_arns) "
                    "WHERE id = $1 "
                    "AND NOT EXISTS (SELECT FROM organizations WHERE name = $2 AND id <> $1) RETURNING *",
                    id->text, name, fields->secret_arns));
        if (r == 0)
                return name ? refuse_taken_name(caller, name) : organization_require(caller, id);
        return r > 0 && fields->secret_arns ? egress_enforce(caller, id->text) : MIN(r, 0);
}

int organizations_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM organizations" NEWEST_FIRST, request->after, request->limit + 1),
                          ret);
}

int organization_require(Caller *caller, const Uuid *id) {
        int r = db_exec(caller->service->db, SQL("SELECT FROM organizations WHERE id = $1", id->text));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "organization_id",
                                  "there is no such organization");
        return MIN(r, 0);
}

int organization_load_limits(Caller *caller, const Uuid *id, json_t **row) {
        return fetch_one(caller, row,
                         SQL("SELECT" LIMITS_AND_USE "FROM organizations WHERE id = $1", id->text));
}

int organization_replace_limits(Caller *caller, const Uuid *id, const json_t *limits, json_t **row) {
        if (field(limits, "request_burst") && !field(limits, "requests_per_second"))
                return fail_field(&caller->fault, FAULT_INVALID, "request_burst",
                                  "request_burst needs requests_per_second");

        /* Requests that were counted against the old rate do not count against the new one. */
        rate_forget(id->text);
        return fetch_one(caller, row,
                         SQL("UPDATE organizations SET limits = $2 WHERE id = $1 RETURNING" LIMITS_AND_USE,
                             id->text, limits));
}
