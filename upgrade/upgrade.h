/* upgrade.h: replaces a node's release, or resets the node. With backup.h, it is the interface of this
 * library, which space-admin and firstboot/ use. The library itself uses only src/lib, runs as root, and
 * blocks.
 *
 * The system disk has two slots (slots.h). An upgrade verifies a signed bundle (bundle.h), writes it to the
 * slot that is not running, and reboots. The new release is then on trial: the boot loader goes back to the
 * old one unless the new one passes its health check. The running slot is never written, so any step may be
 * cut short. On a mirrored node, each change is then copied to the second system disk (lib/node/mirror.h). */
#pragma once

#include "lib/node/node.h"

/* upgrade.c, drain.c and health.c */

/* Fails while the running release is on trial, and the node may yet go back to the other slot by itself. */
int upgrade_check(Fault *fault);

/* Fails unless every system disk is there to take a new release. */
int upgrade_check_disks(Fault *fault);

/* Fails if the pool has no room to suspend the running sandboxes, or if that would take too long. It also
 * gives the estimate of that time. */
int upgrade_check_drain(int64_t *ret_seconds, Fault *fault);

/* The second gives up the release that is not running. The first fails if that is still needed, as the way
 * back from a trial or for the next boot. */
int upgrade_check_other_is_spare(Fault *fault);
int upgrade_drop_other(Fault *fault);

/* Each leaves a verified bundle in the staging directory, or nothing. A request has a url, and may have the
 * proxy, sealed_proxy and trusted_cas of the egress settings. */
int upgrade_receive(int fd, json_t **ret_manifest, Fault *fault);
int upgrade_download(const json_t *request, json_t **ret_manifest, Fault *fault);

/* Writes the other slot, which the next boot tries. */
int upgrade_install(const json_t *manifest, Fault *fault);

/* Makes the older release the one that boots. Returns 1 if that takes a reboot. */
int upgrade_roll_back(Fault *fault);

/* Early in each boot: if the release is on trial, tells the daemons so until upgrade_check_health() ends. */
void upgrade_begin_trial(void);

/* For a release on trial: gives the release up unless it can run a command in a new sandbox, and wake what
 * the older release has suspended. */
int upgrade_check_health(Fault *fault);

/* Installs the boot loader of a release that has been kept, and brings a second system disk up to date. */
int upgrade_tend_system_disks(Fault *fault);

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
