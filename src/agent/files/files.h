/* files.h: the calls that helpers serve. docs/agent-protocol.md has their fields. */
#pragma once

#include "agent/helper.h"
#include "lib/tar/tar.h"

#define OPEN_DIRECTORIES_MAX 64 /* For nftw(). */

/* files.c */
json_t *work_stat(Helper *helper);
json_t *work_list_directory(Helper *helper);
json_t *work_mkdir(Helper *helper);
json_t *work_remove(Helper *helper);
json_t *work_rename(Helper *helper);
json_t *work_change(Helper *helper);

int remove_tree(const char *path);
/* A filter for scandir(), which leaves out "." and "..". */
int is_entry(const struct dirent *entry);
/* It follows symbolic links. */
bool is_directory(const char *path);

#define METADATA_PREFIX "user.e2b."

/* Describes a file. For a symbolic link it describes the link, and adds where that leads. */
int describe_path(const char *path, json_t **ret);
/* Makes it look up the names of owners anew. */
void forget_owners(void);
json_t *reply_with_entry(const char *path, json_t *more);
/* Makes the directories that lead to the path's last name. */
int make_parents(const char *path);
/* The same, and gives those that it makes to that owner. */
int make_parents_for(const char *path, uid_t uid, gid_t gid);

/* transfer.c */
json_t *work_read(Helper *helper);
json_t *work_write(Helper *helper);
json_t *work_pack(Helper *helper);
json_t *work_unpack(Helper *helper);

/* A new file has this name for a moment, before it replaces an old one. Watches hide it. */
#define REPLACEMENT_PREFIX ".space-write-"

json_t *tar_failure(int error, const Tar *tar, const char *doing, const char *path);

/* adopt.c */
json_t *work_adopt(Helper *helper);

/* place.c */
json_t *work_place(Helper *helper);

/* layer.c */
json_t *work_apply_layer(Helper *helper);

/* watch.c */
json_t *work_watch(Helper *helper);

/* dial.c */
json_t *work_dial(Helper *helper);
