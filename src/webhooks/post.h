/* post.h: one delivery, signed as the Standard Webhooks specification has it. */
#pragma once

#include "webhooks/target.h"

#define POST_TIME_MAX (30 * SEC)

/* Succeeds if the receiver answers 2xx. A child does it, so that the daemon neither blocks nor reads anything
 * of a receiver's. */
int post_event(const Config *config, const char *url, const char *secret, const json_t *event, Fault *fault);
