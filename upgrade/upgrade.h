/* upgrade.h: x */
#pragma once

#include "lib/node/node.h"

/* upgrade.c and health.c */

/* Fails while the running release is on trial, and the node may yet go back to the other slot by itself. */
int upgrade_check(Fault *fault);

/* Each leaves a verified bundle in the staging directory, or nothing. A request has a url, and may have the
 * proxy, sealed_proxy and trusted_cas of the egress settings. */
int upgrade_receive(int fd, json_t **ret_manifest, Fault *fault);
int upgrade_download(const json_t *request, json_t **ret_manifest, Fault *fault);

/* Writes the other slot, which the next boot tries. */
int upgrade_install(const json_t *manifest, Fault *fault);

/* Makes the older release the one that boots. Returns 1 if that takes a reboot. */
int upgrade_roll_back(Fault *fault);

/* For a release on trial: runs a command in a new sandbox, and gives the release up if it cannot. */
int upgrade_check_health(Fault *fault);

/* Removes what an upgrade that was cut short has left. */
void upgrade_tidy(void);

/* The last one: from, to, reason, and state: installed, checking, succeeded or rolled_back. Or NULL. */
json_t *upgrade_describe(void);
int upgrade_note(const char *key, const char *text);

/* reset.c */

int reset_request(Fault *fault);
int reset_if_requested(Fault *fault);
