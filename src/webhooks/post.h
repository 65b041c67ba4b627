/* post.h: one delivery, signed according to the Standard Webhooks specification. */
#pragma once

#include "webhooks/target.h"

#define POST_TIME_MAX (30 * SEC)

/* Succeeds if the receiver answers 2xx. A child makes the request, so that the daemon neither blocks nor
 * parses anything that a receiver sends. */
int post_event(const Config *config, const char *url, const char *secret, const json_t *event, Fault *fault);
