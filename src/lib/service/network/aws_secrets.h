/* aws_secrets.h: credentials that name a secret in AWS Secrets Manager. space-egress fetches those: see
 * src/schema/aws-secrets.sql. */
#pragma once

#include "lib/service/service.h"

/* For a statement on the table "credentials". The functions below take rows that have this column. */
#define AWS_STATUS_COLUMN " aws_secret_status(organization_id, request->>'secret_arn') AS aws "

/* Fails, and blames the field secret_arn, unless a new credential of the caller's may name that ARN. */
int aws_secret_require_allowed(Caller *caller, const char *arn);

/* Whether the credential's secret is yet to be asked for. */
bool aws_secret_is_pending(const json_t *row);

/* Gives has_secret, secret_arn, fetched_at and problem, for a credential of any provider. */
json_t *credential_secret_status(const json_t *row);
