/* aws_secrets.c: says why an ARN is refused, or its secret is not fetched. */
#include "lib/service/network/aws_secrets.h"

#include "lib/aws/arn.h"

/* Takes a result of aws_secret_obstacle(). */
static int judge(const char *arn, const char *obstacle, Fault *fault) {
        const char *flaw = secret_arn_parse(arn, &(Name) {});

        if (flaw)
                return fail_field(fault, FAULT_INVALID, "secret_arn", "secret_arn %s", flaw);
        if (streq(obstacle, "too_many"))
                return fail_field(fault, FAULT_PRECONDITION, "secret_arn",
                                  "the organization's credentials name as many secrets in AWS as they may; "
                                  "one that they no longer name makes room within a minute");
        if (!obstacle)
                return 0;

        fault_set(
                fault, FAULT_FORBIDDEN,
                "secret_arn is not among the secret_arns that the node's operator allows this organization");
        fault_add_detail(fault, "field", "secret_arn");
        fault_add_detail(fault, "reason", "secret_arn_not_allowed");
        return FAULTED;
}

int aws_secret_require_allowed(Caller *caller, const char *arn) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT aws_secret_obstacle($1, $2) AS obstacle", organization_of(caller), arn));
        return r < 0 ? r : judge(arn, field_text(row, "obstacle"), &caller->fault);
}

bool aws_secret_is_pending(const json_t *row) {
        const json_t *aws = field(row, "aws");

        return aws && !field(row, "sealed_secret") && !field(aws, "obstacle") && !field(aws, "fetched_at") &&
               !field(aws, "problem");
}

json_t *credential_secret_status(const json_t *row) {
        const char *arn = field_text(field(row, "request"), "secret_arn");
        bool has_own = field(row, "sealed_secret");
        const json_t *aws = has_own ? NULL : field(row, "aws");
        const char *problem = field_text(aws, "problem");
        Fault refusal = {};

        if (arn && has_own)
                problem = "it was given a secret of its own, which is used instead of the one in AWS";
        else if (arn && judge(arn, field_text(aws, "obstacle"), &refusal) < 0)
                problem = refusal.message;
        else if (aws_secret_is_pending(row))
                problem = "it has not been fetched yet";

        return json_pack("{sb ss? sO? ss?}", "has_secret", has_own || field_bool(aws, "has_value"),
                         "secret_arn", arn, "fetched_at", field(aws, "fetched_at"), "problem", problem);
}
