/* refresher.c: the tasks that claim secrets, have them fetched, and store them sealed. */
#include "egress/refresher.h"

#include "lib/base/log.h"
#include "lib/egress/fetched.h"

/* A region that does not answer holds up one task. units/space-secrets.socket has room for them all. */
#define TASKS 4
#define REFRESH_PERIOD MINUTE
#define CALL_TIMEOUT (2 * FETCH_TIME)
#define PAUSE_MIN (100 * MSEC)
#define ERROR_DELAY (5 * SEC)

/* Sealing gives other bytes each time, so a value that has not changed is left alone, or each refresh would
 * have the gateways' configs loaded again. */
static int seal_if_new(const Egress *egress, const json_t *claim, const char *value, Buffer *out) {
        const char *organization = field_text(claim, "organization_id"), *arn = field_text(claim, "arn");
        auto_buffer Buffer last = {}, public_key = {};

        if (fetched_secret_open(egress->sealing_key, organization, arn, field_text(claim, "sealed_value"),
                                &last) >= 0 &&
            secret_equal(buffer_data(&last), value))
                return 0;

        int r = sealing_key_export(egress->sealing_key, &public_key);
        return r < 0 ? r : fetched_secret_seal(buffer_data(&public_key), organization, arn, value, out);
}

/* The claim keeps a late outcome from replacing a newer one. */
static int store_outcome(const Egress *egress, const json_t *claim, const json_t *outcome) {
        const char *value = field_text(outcome, "value");
        const char *problem =
                value ? NULL : field_text_or(outcome, "problem", "the node could not ask for it");
        bool is_withdrawn = !value && json_is_false(field(outcome, "is_passing"));
        auto_buffer Buffer sealed = {};

        int r = value ? seal_if_new(egress, claim, value, &sealed) : 0;
        if (r < 0)
                return r;
        if (problem && !field_is(claim, "problem", problem))
                log_warning("Cannot fetch %s for org_%s: %s", field_text(claim, "arn"),
                            field_text(claim, "organization_id"), problem);

        return db_exec(egress->db,
                       SQL("UPDATE aws_secrets SET problem = $4, "
                           " fetched_at = CASE WHEN $4::text IS NULL THEN now() ELSE fetched_at END, "
                           " sealed_value = CASE WHEN NOT $5 THEN coalesce(nullif($6, ''), sealed_value) END "
                           "WHERE organization_id = $1 AND arn = $2 AND claim = $3",
                           field_text(claim, "organization_id"), field_text(claim, "arn"),
                           field_text(claim, "claim"), problem, is_withdrawn, buffer_data(&sealed)));
}

static int refresh(const Egress *egress, const json_t *claims) {
        auto_json json_t *arns = json_array();
        auto_reply IpcReply reply = {};
        Fault fault = {};
        int r = 0;

        for_each_item(claim, claims)
                if (json_array_append(arns, field(claim, "arn")) < 0)
                        return -ENOMEM;
        if (ipc_call_once(SECRETS_ADDRESS, SECRETS_METHOD("Fetch"), json_pack("{sO}", "arns", arns),
                          after(CALL_TIMEOUT), &reply, &fault) < 0)
                log_warning("Cannot fetch secrets: %s", fault.message);

        for (size_t i = 0; r >= 0 && i < json_array_size(claims); i++)
                r = store_outcome(egress, json_array_get(claims, i),
                                  json_array_get(field(reply.body, "outcomes"), i));
        return r;
}

/* Returns the time until more may be due. */
static usec_t refresh_one_batch(const Egress *egress) {
        auto_json json_t *claims = NULL, *next = NULL;

        int r = db_rows(egress->db, &claims,
                        SQL("SELECT * FROM claim_aws_secrets($1, $2 * interval '1 second')", FETCH_BATCH_MAX,
                            REFRESH_PERIOD / SEC));
        if (json_array_size(claims) > 0)
                r = refresh(egress, claims);
        if (r >= 0)
                r = db_row(egress->db, &next,
                           SQL("SELECT (extract(epoch FROM min(due_at) - now()) * 1e6)::bigint AS wait "
                               "FROM aws_secrets"));
        if (r >= 0)
                return MAX(field_int_or(next, "wait", NEVER), PAUSE_MIN);

        log_errno(r, "Cannot refresh the secrets from AWS");
        return ERROR_DELAY;
}

static void keep_refreshing(void *userdata) {
        Egress *egress = userdata;

        for (;;) {
                int64_t pokes = egress->refresher_pokes;
                usec_t deadline = after(refresh_one_batch(egress));

                while (egress->refresher_pokes == pokes &&
                       wait_queue_wait(&egress->refreshers, deadline) >= 0)
                        continue;
        }
}

int refresher_start(Egress *egress) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < TASKS; i++)
                r = task_spawn(keep_refreshing, egress, NULL);
        return r;
}

void refresher_poke(Egress *egress) {
        egress->refresher_pokes++;
        wait_queue_wake(&egress->refreshers);
}
