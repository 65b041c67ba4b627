/* answer.h: what an answer to GetSecretValue means for a credential. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* Gives an outcome, as lib/egress/fetched.h describes it. */
json_t *answer_judge(const char *arn, int status, const Buffer *body);

json_t *outcome_of_failure(const char *problem, bool is_passing);
