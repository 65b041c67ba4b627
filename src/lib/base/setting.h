/* setting.h: the operator's settings, which systemd passes from node.conf in the environment. */
#pragma once

#include "lib/base/clock.h"

/* Leaves *value alone if the setting is absent or empty. Logs what is wrong with it. */
int setting_number(const char *name, double min, double max, double *value);

/* How long a guest's agent may take to answer. */
int setting_guest_timeout(usec_t *ret);

/* Stands in for the setting sandbox_domain on the node's own machine. A certificate cannot cover *.localhost.
 */
#define LOCAL_SANDBOX_DOMAIN "sandbox.localhost"
