/* files.c: the calls that describe, list, make, change, rename and remove files and directories. */
#include "agent/files/files.h"

#include <ftw.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define METADATA_SIZE_MAX (4 * KIB)

static const char *type_of(mode_t mode) {
        return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "other";
}

/* The last answer of owners_of(), since a directory's files mostly have one owner. */
static json_t *last_owners;

void forget_owners(void) {
        json_decref(TAKE_PTR(last_owners));
}

static json_t *owners_of(const struct stat *status) {
        if (field_int_or(last_owners, "uid", -1) == status->st_uid &&
            field_int(last_owners, "gid") == status->st_gid)
                return json_incref(last_owners);

        const struct passwd *user = find_account(FORMAT("%u", status->st_uid));
        const struct group *group = find_group(FORMAT("%u", status->st_gid));

        json_decref(last_owners);
        last_owners = json_pack("{sI sI so so}", "uid", (json_int_t) status->st_uid, "gid",
                                (json_int_t) status->st_gid, "owner",
                                name_to_json(user ? user->pw_name : FORMAT("%u", status->st_uid)), "group",
                                name_to_json(group ? group->gr_name : FORMAT("%u", status->st_gid)));
        return json_incref(last_owners);
}

static json_t *metadata_of(const char *path) {
        char names[METADATA_SIZE_MAX], value[METADATA_SIZE_MAX];
        ssize_t size = listxattr(path, names, sizeof(names));
        json_t *metadata = NULL;

        for (const char *name = names; name < names + size; name += strlen(name) + 1) {
                const char *key = startswith(name, METADATA_PREFIX);
                ssize_t length = key ? getxattr(path, name, value, sizeof(value)) : -1;

                if (length >= 0) {
                        metadata = metadata ? metadata : json_object();
                        json_object_set_new(metadata, key,
                                            json_stringn(value, strnlen(value, (size_t) length)));
                }
        }
        return metadata;
}

static json_t *describe_link(const char *path) {
        char target[PATH_MAX] = {}, real[PATH_MAX];
        struct stat status;

        if (readlink(path, target, sizeof(target) - 1) < 0)
                return json_object();

        json_t *link = json_pack("{so}", "target", name_to_json(target));
        if (!realpath(path, real) || stat(real, &status) < 0)
                return link;
        return json_merge(link, json_pack("{s{so ss si}}", "resolved", "path", name_to_json(real), "type",
                                          type_of(status.st_mode), "mode", (int) (status.st_mode & 07777)));
}

static json_int_t usec_of(struct timespec time) {
        return time.tv_sec * SEC + time.tv_nsec / 1000;
}

int describe_path(const char *path, json_t **ret) {
        struct stat status;

        if (lstat(path, &status) < 0)
                return negative_errno();

        json_t *entry = json_merge(
                json_pack("{so ss sI si sI sI sI sI so*}", "path", name_to_json(path), "type",
                          type_of(status.st_mode), "size", (json_int_t) status.st_size, "mode",
                          (int) (status.st_mode & 07777), "links", (json_int_t) status.st_nlink,
                          "modified_usec", usec_of(status.st_mtim), "accessed_usec", usec_of(status.st_atim),
                          "changed_usec", usec_of(status.st_ctim), "metadata", metadata_of(path)),
                owners_of(&status));

        *ret = S_ISLNK(status.st_mode) ? json_merge(entry, describe_link(path)) : entry;
        return *ret ? 0 : -ENOMEM;
}

json_t *reply_with_entry(const char *path, json_t *more) {
        json_t *entry = NULL;

        int r = describe_path(path, &entry);
        return r < 0 ? helper_failure(r, "look at", path)
                     : json_merge(json_pack("{so}", "entry", entry), more);
}

json_t *work_stat(Helper *helper) {
        return reply_with_entry(helper->path, json_object());
}

int is_entry(const struct dirent *entry) {
        return !STR_IN_SET(entry->d_name, ".", "..");
}

bool is_directory(const char *path) {
        struct stat status;

        return stat(path, &status) >= 0 && S_ISDIR(status.st_mode);
}

/* Lists a directory to that depth, and extends the path in place as it goes. What cannot be read below the
 * top is left out. */
static int list(Helper *helper, char *path, int64_t depth) {
        auto_free struct dirent **names = NULL;
        size_t length = strlen(path);

        int count = checked(scandir(path, &names, is_entry, alphasort)), r = MIN(count, 0);
        for (int i = 0; i < count; i++) {
                auto_free struct dirent *name = names[i];
                json_t *entry = NULL;

                text_format(path + length, sizeof(helper->path) - length, "%s%s", length > 1 ? "/" : "",
                            name->d_name);
                if (r < 0 || describe_path(path, &entry) < 0)
                        continue;

                bool descends = depth > 1 && field_is(entry, "type", "directory");
                r = helper_add_item(helper, entry);
                if (r >= 0 && descends)
                        (void) list(helper, path, depth - 1);
        }
        path[length] = '\0';
        return r;
}

/* Counting is far quicker than sorting a huge directory and describing entries that the host would refuse. */
static bool has_more_entries_than(const char *path, int64_t most) {
        auto_dir DIR *directory = opendir(path);

        for (const struct dirent *entry; directory && most >= 0 && (entry = readdir(directory));)
                most -= is_entry(entry);
        return most < 0;
}

json_t *work_list_directory(Helper *helper) {
        int64_t most = field_int(helper->request, "max_entries");
        if (most > 0 && has_more_entries_than(helper->path, most))
                return json_pack("{ss}", "error", "too_many_entries");

        int r = list(helper, helper->path, field_int(helper->request, "depth"));

        return r < 0 ? helper_failure(r, "list", helper->path) : json_object();
}

int make_parents_for(const char *path, uid_t uid, gid_t gid) {
        auto_free char *copy = strdup(path);

        if (!copy)
                return -ENOMEM;

        for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                if (mkdir(copy, 0755) < 0 ? errno != EEXIST : lchown(copy, uid, gid) < 0)
                        return negative_errno();
                *slash = '/';
        }
        return 0;
}

int make_parents(const char *path) {
        return make_parents_for(path, (uid_t) -1, (gid_t) -1);
}

static int change(const char *path, const json_t *request) {
        if ((field(request, "uid") || field(request, "gid")) &&
            chown(path, (uid_t) field_int_or(request, "uid", -1), (gid_t) field_int_or(request, "gid", -1)) <
                    0)
                return negative_errno();
        return field(request, "mode") ? checked(chmod(path, (mode_t) field_int(request, "mode"))) : 0;
}

json_t *work_change(Helper *helper) {
        int r = change(helper->path, helper->request);

        return r < 0 ? helper_failure(r, "change", helper->path)
                     : reply_with_entry(helper->path, json_object());
}

json_t *work_mkdir(Helper *helper) {

        int r = field_bool(helper->request, "parents") ? make_parents(helper->path) : 0;
        if (r >= 0)
                r = checked(mkdir(helper->path, 0755));
        if (r >= 0)
                r = change(helper->path, helper->request);
        if (r < 0 && (r != -EEXIST || !is_directory(helper->path)))
                return helper_failure(r, "make the directory", helper->path);
        return reply_with_entry(helper->path, json_pack("{sb}", "existed", r < 0));
}

static int remove_one(const char *path, const struct stat *, int, struct FTW *) {
        return remove(path) < 0 && errno != ENOENT ? errno : 0;
}

int remove_tree(const char *path) {
        int r = nftw(path, remove_one, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);

        return r < 0 ? negative_errno() : -r;
}

json_t *work_remove(Helper *helper) {
        int r = checked(remove(helper->path));

        if (r == -ENOTEMPTY && field_bool(helper->request, "recursive"))
                r = remove_tree(helper->path);
        return r < 0 && r != -ENOENT ? helper_failure(r, "remove", helper->path)
                                     : json_pack("{sb}", "missing", r < 0);
}

json_t *work_rename(Helper *helper) {
        char to[2 * PATH_MAX];
        struct stat status;

        helper_resolve(helper, field_text_or(helper->request, "new_path", ""), to);
        if (lstat(helper->path, &status) < 0)
                return helper_failure(negative_errno(), "rename", helper->path);

        int r = field_bool(helper->request, "parents") ? make_parents(to) : 0;
        if (r >= 0)
                r = checked(rename(helper->path, to));
        return r < 0 ? helper_failure(r, "rename it to", to) : reply_with_entry(to, json_object());
}
