/* bounds.h: the options that give a key its bounds, and how bounds are shown. */
#pragma once

#include "spacectl/network/policy.h"

#define BOUND_OPTIONS                                                                                        \
        (POLICY_OPTIONS | BIT(OPTION_TEMPLATES) | BIT(OPTION_SECRETS) | BIT(OPTION_VOLUMES) |                \
         BIT(OPTION_MAX_SANDBOXES) | BIT(OPTION_MAX_VCPU) | BIT(OPTION_MAX_MEMORY) | BIT(OPTION_MAX_DISK) |  \
         BIT(OPTION_MAX_LIFETIME) | BIT(OPTION_PUBLIC_PORTS))

/* Gives an object with the bounds that the options name, which may be empty. */
int bounds_from_options(const Options *options, json_t **ret);

/* Takes the answer of /v1/whoami, and prints nothing for a key that has no bounds. */
void print_bounds(const json_t *identity);
