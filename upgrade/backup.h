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

/* gpg reads the passphrase from the Program's secret. */
#define GPG_ARGV(...)                                                                                        \
        ARGV("gpg", "--batch", "--quiet", "--no-options", "--homedir", RUNTIME, "--no-keyring",              \
             "--no-autostart", "--no-random-seed-file", "--no-symkey-cache", "--pinentry-mode=loopback",     \
             "--passphrase-fd", SECRET_FD, __VA_ARGS__)

/* Captures the node at one instant. Operations wait meanwhile. Running sandboxes go on, and their disks are
 * caught as by a power cut. Without the pool nothing waits, and a node that is restored from it has only what
 * its rack's object store holds. */
int backup_capture(bool with_pool, Fault *fault);
int backup_send(int fd, const char *passphrase, Fault *fault);

int restore_check(bool may_erase, Fault *fault);

/* Decrypts and unpacks a backup into the pool, and changes nothing else. */
int restore_receive(int fd, const char *passphrase, Fault *fault);

/* Stops the node's services, puts what was received in place, and starts them. */
int restore_apply(Fault *fault);

/* For the boot: completes a restore that was cut short after the point of no return. */
int restore_resume(Fault *fault);

/* Removes what a backup, or a restore before that point, has left in the pool. */
void backup_tidy(void);

/* Returns the names in a directory, except those in the list and those that begin with a dot. */
json_t *directory_names(const char *path, const char *const *except);
