/* policy.h: a network policy from the command line. */
#pragma once

#include "spacectl/cli/options.h"

#define POLICY_OPTIONS (BIT(OPTION_ALLOW) | BIT(OPTION_DENY) | BIT(OPTION_PROFILE) | BIT(OPTION_POLICY))

/* Gives NULL if no option speaks of one. */
int policy_from_options(const Options *options, json_t **ret);
