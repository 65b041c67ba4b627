/* upgrade.h: replaces a node's release, or resets the node. With backup.h, it is the interface of this
 * library, which space-admin and firstboot/ use. The library itself uses only src/lib, runs as root, and
 * blocks.
 *
 * The system disk has two slots (slots.h). An upgrade verifies a signed bundle (bundle.h), writes it to the
 * slot that is not running, and reboots. The new release is then on trial: the boot loader goes back to the
 * old one unless the new one passes its health check. The running slot is never written, so any step may be
 * cut short. */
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

/* Describes the last upgrade, or returns NULL: from, to, reason, and state, which is installed, checking,
 * succeeded or rolled_back. */
json_t *upgrade_describe(void);
/* Adds a field to the record of the last upgrade. */
int upgrade_note(const char *key, const char *text);

/* reset.c */

/* The first asks for a factory reset. The next boot calls the second, which does it. */
int reset_request(Fault *fault);
int reset_if_requested(Fault *fault);
