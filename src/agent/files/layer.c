/* layer.c: the "apply_layer" call, which lays one layer of an image over a directory.
 *
 * A layer is a tar of what was added or changed, with marks for what was removed. Both spellings of those are
 * taken: OCI's, which are names, and overlayfs's, which are a device and an attribute. The directory becomes
 * the helper's root, so the image's links lead where they would in a container, and never out of it. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/files/files.h"
#include "lib/base/text.h"

#define READER "/usr/local/bin/read-layer"
#define WHITEOUT ".wh."
#define OPAQUE_NAME WHITEOUT WHITEOUT ".opq"
#define OVERLAY_ATTRIBUTES "trusted.overlay."

/* The paths that this layer has, as keys. nftw() passes its callback no argument of the caller's. */
static json_t *own_paths;

typedef struct Layer {
        const Helper *helper;
        int input;
} Layer;

static ssize_t read_input(void *userdata, const void **ret_data) {
        static char block[64 * KIB];

        *ret_data = block;
        return checked(read(((Layer *) userdata)->input, block, sizeof(block)));
}

/* An archive need not list the directories that lead to its files. */
static int note_with_parents(const char *path) {
        for (size_t length = strlen(path); length > 0 && !json_object_getn(own_paths, path, length);
             length = (size_t) ((const char *) memrchr(path, '/', length) - path))
                if (json_object_setn_new_nocheck(own_paths, path, length, json_true()) < 0)
                        return -ENOMEM;
        return 0;
}

static int remove_unless_own(const char *path, const struct stat *, int, struct FTW *place) {
        return place->level == 0 || json_object_get(own_paths, path) ? 0 : remove(path);
}

static int ignore_missing(int r) {
        return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

/* An opaque directory hides all that the lower layers have in it. */
static int make_opaque(const char *directory) {
        return ignore_missing(
                checked(nftw(directory, remove_unless_own, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS)));
}

/* Takes overlayfs's own attributes off the entry, and says whether they made it opaque. */
static bool take_overlay_attributes(struct archive_entry *entry) {
        struct archive_entry *before =
                archive_entry_xattr_count(entry) > 0 ? archive_entry_clone(entry) : NULL;
        bool is_opaque = false;
        const char *name;
        const void *value;
        size_t size;

        if (!before)
                return false;

        archive_entry_xattr_clear(entry);
        (void) archive_entry_xattr_reset(before);
        while (archive_entry_xattr_next(before, &name, &value, &size) == ARCHIVE_OK)
                if (!startswith(name, OVERLAY_ATTRIBUTES))
                        archive_entry_xattr_add_entry(entry, name, value, size);
                else if (streq(name, OVERLAY_ATTRIBUTES "opaque"))
                        is_opaque = true;
        archive_entry_free(before);
        return is_opaque;
}

/* Removes what the mark hides. The name is the last part of the path. */
static int apply_whiteout(char *path, char *name) {
        if (streq(name, OPAQUE_NAME)) {
                name[name == path + 1 ? 0 : -1] = '\0';
                return make_opaque(path);
        }

        memmove(name, name + strlen(WHITEOUT), strlen(name) - strlen(WHITEOUT) + 1);
        return STR_IN_SET(name, "", ".", "..") ? -EINVAL : ignore_missing(remove_tree(path));
}

static int adapt(void *userdata, struct archive_entry *entry) {
        char given[PATH_MAX], path[2 * PATH_MAX];
        mode_t type = archive_entry_filetype(entry);
        struct stat status;

        if (snprintf(given, sizeof(given), "/%s", archive_entry_pathname(entry) ?: "") >= PATH_MAX)
                return -ENAMETOOLONG;
        helper_resolve(((Layer *) userdata)->helper, given, path);

        char *name = strrchr(path, '/') + 1;
        if (!name[0])
                return 0;
        if (startswith(name, WHITEOUT))
                return apply_whiteout(path, name);
        if (type == AE_IFCHR && archive_entry_rdev(entry) == 0)
                return ignore_missing(remove_tree(path));

        /* Only a directory merges with a directory. Anything else replaces what is there. */
        bool merges = !take_overlay_attributes(entry) && type == AE_IFDIR;
        int r = lstat(path, &status) < 0 || (merges && S_ISDIR(status.st_mode)) ? 0 : remove_tree(path);

        archive_entry_copy_pathname(entry, path);
        return r < 0 ? r : note_with_parents(path) ?: 1;
}

static int start_reader(const char *layer, pid_t *ret_pid) {
        posix_spawn_file_actions_t actions;
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        auto_fd int output = ends[0], input = ends[1];
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input, STDOUT_FILENO);
        int r = -posix_spawn(ret_pid, READER, &actions, NULL, (char *[]) { READER, (char *) layer, NULL },
                             (char *[]) { NULL });
        posix_spawn_file_actions_destroy(&actions);
        return r < 0 ? r : TAKE_FD(output);
}

json_t *work_apply_layer(Helper *helper) {
        pid_t reader = 0;
        auto_fd int input = start_reader(field_text_or(helper->request, "layer", ""), &reader);
        Tar tar = { read_input, .userdata = &(Layer) { helper, input } };
        int status = 0;

        own_paths = json_object();
        int r = input < 0 ? input : checked(chroot(helper->path));
        if (r >= 0)
                r = helper_send(helper, json_object());
        if (r >= 0)
                r = tar_restore(&tar, adapt);

        /* A checksum comes after the archive's end. */
        while (r >= 0 && (r = (int) read_input(tar.userdata, &(const void *) { NULL })) > 0)
                continue;
        if (r >= 0 && (waitpid(reader, &status, 0) < 0 || status != 0))
                r = -EBADMSG;
        return r < 0 ? tar_failure(r, &tar, "unpack", "the layer") : json_object();
}
