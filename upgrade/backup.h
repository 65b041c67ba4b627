/* backup.h: a node in one encrypted archive: gpg around zstd around a btrfs stream of one subvolume.
 *
 *   backup.json     format and version
 *   database.tar    PostgreSQL's base backup
 *   state/          the settings, the identity, and the daemons' own directories
 *   pool/           reflinks of all that is in the pool; the stream keeps what they share shared */
#pragma once

#include "lib/node/node.h"

#define BACKUP_FORMAT 1
#define BACKUP_SUBVOLUME "backup"
#define DATABASE_DIRECTORY STATE "/postgresql/17"

/* The passphrase is the program's secret. */
#define GPG_ARGV(...)                                                                                        \
        ARGV("gpg", "--batch", "--quiet", "--no-options", "--homedir", RUNTIME, "--no-keyring",              \
             "--no-autostart", "--no-random-seed-file", "--no-symkey-cache", "--pinentry-mode=loopback",     \
             "--passphrase-fd", SECRET_FD, __VA_ARGS__)

/* The node at one instant. Operations wait meanwhile; running sandboxes go on, and are caught as by a power
 * cut. Without the pool nothing waits, and the node that is restored has what its rack's store does. */
int backup_capture(bool with_pool, Fault *fault);
int backup_send(int fd, const char *passphrase, Fault *fault);

int restore_check(bool may_erase, Fault *fault);

/* Changes nothing of the node's own. */
int restore_receive(int fd, const char *passphrase, Fault *fault);

/* Stops the node's services, puts what was received in place, and starts them. */
int restore_apply(Fault *fault);

/* For the boot: completes a restore that was cut short after the point of no return. */
int restore_resume(Fault *fault);

/* Removes what a backup, or a restore before that point, has left in the pool. */
void backup_tidy(void);

/* The names in a directory but those in the list. */
json_t *directory_names(const char *path, const char *const *except);
