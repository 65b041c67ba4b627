/* member.h: a node's place in a rack, as root keeps it. Every node has the key of the rack's CA, and issues
 * its own certificates at a boot. RACK_FILE has these fields:
 *
 *   node            Its ID.
 *   address         The IP address or the DNS name at which the other nodes reach it.
 *   hosts_database  Whether it runs the bundled server, as the primary or as the standby.
 *   directory       What its space-link starts from, until that has stored a row of rack_directory.
 *   shared_name     Optional: a DNS name that leads to all nodes. With that name as the only one of the
 *                   directory's database_hosts, a node finds the bundled server with no other knowledge.
 *   database        Optional: the hosts and the ca of a server that takes passwords, which space-link tries
 * and trusts besides the directory's. */
#pragma once

#include "lib/base/encoding.h"
#include "lib/node/node.h"

static inline bool node_is_member(void) {
        return file_exists(RACK_FILE);
}

int member_require(Fault *fault);

/* NULL if the node stands alone. */
json_t *member_load(void);

/* Consumes the changes. */
int member_change(json_t *changes, Fault *fault);

/* Makes the rack's CA, unless there is one. */
int member_make_ca(void);

/* A value that every node gets from the key of the rack's CA, and that tells nothing of any other. */
int member_derive(const char *purpose, Digest *ret);

/* The password with which one of DATABASE_ROLES logs in to an operator's server that takes passwords. */
int member_password(const char *user, Digest *ret);

/* Writes what the daemons and PostgreSQL read, into RACK_RUNTIME. */
int member_publish(const json_t *settings, Fault *fault);

/* The files that all nodes share, and who owns each. It ends with an empty entry. */
typedef struct SharedFile {
        const char *name, *path;
        uid_t owner;
} SharedFile;

extern const SharedFile shared_files[];

/* Writes a file that only its owner can read, in a directory of that owner's. */
int member_put_file(const char *path, const char *text, uid_t owner, Fault *fault);

/* If JOINING_FILE exists, replaces all that the node had with what the file holds. No daemon may be
 * running. */
int member_resume_join(Fault *fault);
