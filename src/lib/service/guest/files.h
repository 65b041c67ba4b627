/* files.h: the calls on a guest's files that more than one API makes. */
#pragma once

#include "lib/service/guest/channel.h"

/* Refuses the forms of another system's paths, which Linux would take as relative. The path may be NULL. name
 * is its field. */
int guest_check_path(Caller *caller, const char *name, const char *path);

/* Both consume the agent's arguments: see docs/agent-protocol.md for "write" and "list_directory". */
int guest_write_file(Caller *caller, const Uuid *sandbox, json_t *arguments, const Buffer *data);

/* Hands take() each entry as the guest gave it, and stops at its first error. The channel stays open for the
 * caller to end, since the entries are charged to the caller's account until then. */
int guest_list_directory(Channel *channel, Caller *caller, const Uuid *sandbox, json_t *arguments,
                         int (*take)(const json_t *entry, void *userdata), void *userdata);
