/* adopt.c: the "adopt" call, which gives an unpacked OCI image what a sandbox needs. It runs no program of
 * the image, which may have none. */

#include <ftw.h>
#include <grp.h>
#include <sys/stat.h>

#include "agent/files/files.h"
#include "agent/identity.h"
#include "agent/process/spawn.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/egress/trust.h"

#define FIRST_ID 1000
#define RED_HAT_BUNDLE "/etc/pki/tls/certs/ca-bundle.crt"

static int put(const char *path, int flags, mode_t mode, const char *text) {
        int r = make_parents(path);
        auto_fd int fd = r < 0 ? r : checked(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, mode));

        return fd < 0 ? fd : write_all(fd, text, strlen(text));
}

static int replace(const char *path, mode_t mode, const char *text) {
        (void) unlink(path);
        return put(path, O_EXCL, mode, text);
}

static int replace_with_link(const char *path, const char *target) {
        (void) unlink(path);

        int r = make_parents(path);
        return r < 0 ? r : checked(symlink(target, path));
}

static int add_account(const char *name) {
        unsigned id = FIRST_ID;

        if (find_user(name))
                return 0;
        if (!text_is_made_of(name, LETTERS DIGITS "_-", 1, 32))
                return -EINVAL;
        while (find_account(FORMAT("%u", id)) || find_group(FORMAT("%u", id)))
                id++;

        int r = file_exists("/etc/passwd") ? 0
                                           : put("/etc/passwd", 0, 0644, "root:x:0:0:root:/root:/bin/sh\n");
        if (r >= 0)
                r = put("/etc/passwd", O_APPEND, 0644,
                        FORMAT("%s:x:%u:%u::/home/%s:%s\n", name, id, id, name,
                               file_exists("/bin/bash") ? "/bin/bash" : "/bin/sh"));
        if (r >= 0 && !find_group(name))
                r = put("/etc/group", O_APPEND, 0644, FORMAT("%s:x:%u:\n", name, id));
        if (r >= 0 && file_exists("/etc/shadow"))
                r = put("/etc/shadow", O_APPEND, 0600, FORMAT("%s:!:20000::::::\n", name));
        if (r >= 0)
                r = replace(FORMAT("/etc/sudoers.d/%s", name), 0440,
                            FORMAT("%s ALL=(ALL:ALL) NOPASSWD: ALL\n", name));
        if (r >= 0)
                r = make_parents(FORMAT("/home/%s/", name));
        return r < 0 ? r : checked(chown(FORMAT("/home/%s", name), id, id));
}

/* Adds the files and directories that a container would get from its runtime. */
static int add_runtime_files(void) {
        (void) chmod("/", 0755);
        if (mkdir("/tmp", 0) >= 0)
                (void) chmod("/tmp", 01777);
        (void) mkdir("/root", 0700);
        (void) make_parents("/lib/modules/");
        if (file_exists(RED_HAT_BUNDLE) && make_parents(GUEST_BUNDLE) >= 0)
                (void) !symlink(RED_HAT_BUNDLE, GUEST_BUNDLE);

        int r = replace("/etc/resolv.conf", 0644, "nameserver " HOST_ADDRESS "\n");
        if (r >= 0)
                r = replace(
                        "/etc/hosts", 0644,
                        FORMAT("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n" HOSTS_LINE_START
                               "%-*s" HOSTS_LINE_END,
                               HOSTS_NAME_WIDTH, "sandbox"));
        return r < 0 ? r : replace_with_link("/etc/hostname", "/proc/sys/kernel/hostname");
}

/* Login shells and sudo would otherwise drop the sandbox's variables, those that name its CA among them. */
static int keep_environment(void) {
        int r = replace("/etc/profile.d/00-space-path.sh", 0644,
                        "# /etc/profile resets the PATH that the template or the caller gave.\n"
                        "[ -z \"${" GIVEN_PATH ":-}\" ] || export PATH=\"$" GIVEN_PATH "\"\n");
        if (r >= 0)
                r = replace_with_link("/etc/profile.d/00-space-sandbox.sh", IDENTITY_SCRIPT);
        return r < 0 ? r
                     : replace("/etc/sudoers.d/00-space-environment", 0440,
                               "Defaults !env_reset, always_set_home\n");
}

/* nftw() passes its callback no argument of the caller's. */
static struct passwd home_owner;

/* A change of owner drops set-ID bits and capabilities, so a file that is the user's already is left alone.
 */
static int give_to_owner(const char *path, const struct stat *status, int, struct FTW *) {
        if (status->st_uid == home_owner.pw_uid && status->st_gid == home_owner.pw_gid)
                return 0;
        return lchown(path, home_owner.pw_uid, home_owner.pw_gid);
}

static int open_to_all(const char *path, const struct stat *status, int, struct FTW *) {
        return S_ISDIR(status->st_mode) ? chmod(path, (status->st_mode & 07777) | 0777) : 0;
}

static int walk(const char *top, int (*visit)(const char *, const struct stat *, int, struct FTW *)) {
        int r = make_parents(FORMAT("%s/", top));

        return r < 0 ? r : checked(nftw(top, visit, OPEN_DIRECTORIES_MAX, FTW_PHYS | FTW_MOUNT));
}

/* E2B ends each build so, and its users count on it: they build as root, and then install as "user". */
static int provision_as_e2b(void) {
        const struct passwd *user = find_user("user");
        if (!user)
                return -ENOENT;

        home_owner = *user;
        int r = walk("/home/user", give_to_owner);
        if (r >= 0)
                r = walk("/usr/local", open_to_all);
        return r < 0 ? r : walk("/code", open_to_all);
}

json_t *work_adopt(Helper *helper) {
        int r = field_bool(helper->request, "is_image") ? add_runtime_files() : 0;

        if (r >= 0)
                r = add_account(field_text_or(helper->request, "account", "user"));
        if (r >= 0)
                r = field_bool(helper->request, "as_e2b") ? provision_as_e2b() : keep_environment();
        return r < 0 ? helper_failure(r, "prepare", "the image") : json_object();
}
