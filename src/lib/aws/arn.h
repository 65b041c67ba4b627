/* arn.h: the ARNs of secrets in AWS Secrets Manager, and an operator's patterns of them.
 *
 *   arn:aws:secretsmanager:eu-west-1:123456789012:secret:team/github-AbC123
 *
 * AWS ends each with a hyphen and six random characters. It also takes a bare name, or an ARN without that
 * ending, and then looks for a secret that fits. Which one it will find cannot be judged beforehand, so only
 * complete ARNs are valid here.
 *
 * A pattern may have * and ? in the secret's name and nowhere else, so the region that the node calls is
 * always one that the operator has spelled out. secret_arn_is_allowed() in src/schema/aws-secrets.sql does
 * the matching. */
#pragma once

#include "lib/base/text.h"

/* Each returns NULL, or what is wrong as the rest of a sentence that begins with the ARN or the pattern. */
const char *secret_arn_parse(const char *arn, Name *ret_region);
const char *secret_arn_check_pattern(const char *pattern);
